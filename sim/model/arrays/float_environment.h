// The ways in which real systems' arithmetic departs from XLA's definition of it. Validation runs a
// step again under each, to learn which elements a correct backend may have otherwise.
//
// Like C's floating-point environment, it belongs to a thread.
#pragma once

namespace podsim {

struct FloatEnvironment {
  static const FloatEnvironment& Current();

  // Arithmetic takes a subnormal bf16, f32 or f64 for zero, and gives zero for one.
  bool flushes_subnormals = false;
  // A maximum or a minimum passes over NaNs. That of NaNs alone is its identity.
  bool skips_nans = false;
  // A float that its integer type cannot hold is cast to some other number than the usual one.
  bool scrambles_casts = false;
};

class ScopedFloatEnvironment {
 public:
  explicit ScopedFloatEnvironment(FloatEnvironment environment);
  ScopedFloatEnvironment(const ScopedFloatEnvironment&) = delete;
  ScopedFloatEnvironment& operator=(const ScopedFloatEnvironment&) = delete;
  ~ScopedFloatEnvironment();

 private:
  FloatEnvironment outer_;
};

}  // namespace podsim
