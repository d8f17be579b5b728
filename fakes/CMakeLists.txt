podsim_library(fakes .)
target_link_libraries(podsim_fakes PUBLIC podsim::sim)
