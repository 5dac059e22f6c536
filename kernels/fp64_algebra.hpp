#pragma once

#include "muonbench/spec/shape.hpp"

namespace muonbench {

/// A GPU's double-precision libraries, for the reference. It shares no code with the kernels.
/// Every matrix is dense, row-major and in the host's memory. A failure is a DeviceError.
class Fp64Algebra {
 public:
  struct Operand {
    const double* data;
    bool is_transposed;
  };

  Fp64Algebra() = default;
  Fp64Algebra(const Fp64Algebra&) = delete;
  Fp64Algebra& operator=(const Fp64Algebra&) = delete;
  virtual ~Fp64Algebra() = default;

  /// `out` is rows x cols.
  virtual void multiply(Index rows, Index cols, Index depth, Operand left, Operand right,
                        double* out) = 0;
  /// The values ascend, and row i of `vectors` belongs to value i.
  virtual void eigenpairs(Index side, const double* symmetric, double* values, double* vectors) = 0;
  /// wide = U diag(s) Vt, where rows <= cols, U is square and s descends.
  virtual void decompose(Index rows, Index cols, const double* wide, double* u, double* s,
                         double* vt) = 0;
};

}  // namespace muonbench
