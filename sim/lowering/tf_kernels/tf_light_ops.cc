#include "podsim/sim/lowering/tf_kernels/tf_light_ops.h"

#include <algorithm>
#include <array>

namespace podsim {
namespace {

constexpr auto kLightOps = std::to_array<std::string_view>(
    {// Element by element.
     "Angle", "ApproximateEqual", "Complex", "ComplexAbs", "Conj", "Digamma", "Erfinv", "Imag",
     "Lgamma", "AdjustContrastv2", "AdjustHue", "AdjustSaturation", "BesselI0e", "BesselI1e",
     "FakeParam", "Ndtri", "Real",
     // Reductions, scans and norms.
     "BiasAddV1", "EuclideanNorm", "SegmentMax", "SegmentMin", "SegmentProd",
     // Moving elements.
     "BatchToSpace", "ConjugateTranspose", "DeepCopy", "Diag", "DiagPart", "LinSpace",
     "ReverseSequence", "SpaceToBatch",
     // Random numbers.
     "RngReadAndSkip", "StatelessRandomGetAlg",
     // Optimizers.
     "ResourceApplyFtrl", "ResourceApplyFtrlV2", "ApplyFtrl",
     // Bookkeeping on TPUs.
     "TPUCompilationResult", "TPUCompileSucceededAssert", "XlaReplicaId",
     "_TPUDeviceOrdinalPlaceholder"});

}  // namespace

bool IsLightOp(std::string_view op) { return std::ranges::find(kLightOps, op) != kLightOps.end(); }

}  // namespace podsim
