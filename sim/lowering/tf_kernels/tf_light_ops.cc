#include "podsim/sim/lowering/tf_kernels/tf_light_ops.h"

#include <algorithm>
#include <array>

namespace podsim {
namespace {

constexpr auto kLightOps = std::to_array<std::string_view>(
    {// Element by element.
     "Acos", "Acosh", "Angle", "Asin", "Asinh", "Atan", "Atan2", "Atanh", "ApproximateEqual",
     "BitwiseAnd", "BitwiseOr", "BitwiseXor", "ClipByValue", "Complex", "ComplexAbs", "Conj",
     "Cosh", "Digamma", "Erfc", "Erfinv", "Imag", "Inv", "Invert", "LeftShift", "Lgamma", "Mod",
     "MulNoNan", "Real", "RightShift", "Rint", "Round", "Selu", "Sinh", "Softplus", "Softsign",
     "Tan", "TruncateDiv", "TruncateMod", "Xdivy", "Xlog1py", "Xlogy",
     // Their gradients.
     "EluGrad", "InvGrad", "LeakyReluGrad", "ReciprocalGrad", "Relu6Grad", "RsqrtGrad", "SeluGrad",
     "SoftplusGrad", "SoftsignGrad", "SqrtGrad",
     // Reductions, scans and norms.
     "BiasAddV1", "Cumprod", "Cumsum", "EuclideanNorm", "FusedBatchNormGrad",
     "FusedBatchNormGradV2", "FusedBatchNormGradV3", "L2Loss",
     "SparseSoftmaxCrossEntropyWithLogits", "SegmentMax", "SegmentMin", "SegmentProd",
     "UnsortedSegmentMax", "UnsortedSegmentMin", "UnsortedSegmentProd",
     // Moving elements.
     "BatchToSpace", "BatchToSpaceND", "Bitcast", "BroadcastArgs", "ConcatOffset",
     "ConjugateTranspose", "DeepCopy", "DepthToSpace", "Diag", "DiagPart", "Empty", "GatherNd",
     "InvertPermutation", "LinSpace", "MatrixBandPart", "MatrixDiagV3", "MatrixDiagPartV3",
     "MatrixSetDiagV3", "MirrorPad", "MirrorPadGrad", "ResizeBilinear", "ResizeBilinearGrad",
     "ResizeNearestNeighbor", "ResizeNearestNeighborGrad", "ReverseSequence", "ReverseV2", "Roll",
     "ScatterNd", "SpaceToBatch", "SpaceToBatchND", "SpaceToDepth", "StridedSliceGrad",
     "TensorScatterAdd", "TensorScatterSub", "TensorScatterUpdate", "Where",
     // Random numbers.
     "RandomUniformInt", "RngReadAndSkip", "StatelessRandomGetAlg", "StatelessRandomGetKeyCounter",
     "StatelessRandomNormal", "StatelessRandomUniform", "StatelessRandomUniformIntV2",
     "StatelessTruncatedNormalV2",
     // Optimizers.
     "ResourceApplyAdaMax", "ResourceApplyAdadelta", "ResourceApplyAdagrad",
     "ResourceApplyAdagradV2", "ResourceApplyAdamWithAmsgrad", "ResourceApplyCenteredRMSProp",
     "ResourceApplyFtrl", "ResourceApplyFtrlV2", "ResourceApplyKerasMomentum",
     "ResourceApplyRMSProp", "ApplyAdadelta", "ApplyAdagrad", "ApplyFtrl", "ApplyRMSProp",
     // Bookkeeping on TPUs.
     "TPUCompilationResult", "TPUCompileSucceededAssert", "XlaReplicaId",
     "_TPUDeviceOrdinalPlaceholder"});

}  // namespace

bool IsLightOp(std::string_view op) { return std::ranges::find(kLightOps, op) != kLightOps.end(); }

}  // namespace podsim
