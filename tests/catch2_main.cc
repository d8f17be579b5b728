// Only Catch2 2 reads this. Catch2 3 links its main.
#define CATCH_CONFIG_MAIN
#include "podsim/fakes/catch2/scenarios.h"

PODSIM_CATCH2_SCENARIOS("examples", PODSIM_ROOT "/scenarios");
