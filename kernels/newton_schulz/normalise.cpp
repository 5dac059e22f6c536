#include "kernels/newton_schulz/normalise.hpp"

namespace muonbench {
namespace {

void scale_by_norm(Device& device, const View& out, const View& input, const Normalisation& rule,
                   double* factor, const KnownSquares& squares) {
  device.reduce({.in = input,
                 .rule = rule,
                 .scale = factor,
                 .squares = squares.sums,
                 .squares_per_matrix = squares.per_matrix});
  device.convert({.out = out.stored(), .in = input, .scale = factor});
}

// G G^T can leave the range of any type, so it is formed from G / |G|_F.
void prescale(Device& device, const View& out, const View& input, const NormaliseScratch& scratch) {
  constexpr Normalisation unit_norm{.eps = 1e-100};  // below every fp32 number but zero
  scale_by_norm(device, out, input, unit_norm, scratch.prescale, scratch.squares);
}

// X = G / sqrt(|GG^T|_F), and the same product rescaled is the first step's XX^T.
void by_schatten4(Pass& pass, const View& input, const NormaliseScratch& scratch) {
  Device& device = *pass.device;
  prescale(device, pass.x, input, scratch);
  pass.multiply(Role::gram, {.out = pass.poly, .left = pass.x, .right = pass.x.transposed()});
  device.reduce({.in = pass.poly,
                 .rule = pass.spec->normalisation,
                 .scale = scratch.scale,
                 .prescale = scratch.prescale,
                 .gram_scale = scratch.gram_scale});
  device.convert({.out = pass.gram, .in = pass.poly, .scale = scratch.gram_scale});
  device.convert({.out = pass.x.stored(), .in = input, .scale = scratch.scale});
}

// Row i of X is row i of G over sqrt(sum_j |GG^T|_ij). That product is always in fp32: in fp16 a
// small row's sum underflows, and the row would then be scaled up without bound.
void by_aol(const Pass& pass, const View& input, const NormaliseScratch& scratch) {
  Device& device = *pass.device;
  prescale(device, scratch.fp32_x, input, scratch);
  device.multiply({.out = scratch.fp32_gram,
                   .left = scratch.fp32_x,
                   .right = scratch.fp32_x.transposed(),
                   .symmetric = true,
                   .role = Role::gram});
  device.reduce({.in = scratch.fp32_gram,
                 .rule = pass.spec->normalisation,
                 .scale = scratch.scale,
                 .prescale = scratch.prescale});
  device.convert({.out = pass.x.stored(),
                  .in = input,
                  .scale = scratch.scale,
                  .axis = pass.x.is_transposed ? ScaleAxis::column : ScaleAxis::row});
}

// Whether the plan names the `fused` products, and the device has them for these matrices.
bool is_fused(const Pass& pass) {
  const auto takes = [&](Role role, const Product& product) {
    const Product stored = pass.planned(role, product).with_stored_output();
    return implementation_for(pass.device->product_table(), stored).name == Products::fused;
  };
  return takes(Role::gram, {.out = pass.gram, .left = pass.x, .right = pass.x.transposed()}) &&
         takes(Role::update, {.out = pass.next, .left = pass.gram, .right = pass.x});
}

// A fused norm saves a pass over G, and writing and reading X. The kernel reads G in aligned
// chunks, without padding.
bool can_fuse_norm(const Pass& pass, const View& input) {
  return input.type == Storage::fp32 && input.shape() == pass.x.stored().shape() &&
         pack_aligned(input.data) && !pass.spec->schedule.empty() && is_fused(pass);
}

void by_frobenius(Pass& pass, const View& input, const NormaliseScratch& scratch) {
  const Normalisation& rule = pass.spec->normalisation;
  if (!can_fuse_norm(pass, input))
    return scale_by_norm(*pass.device, pass.x, input, rule, scratch.scale, scratch.squares);
  pass.unscaled = input;
  pass.fused_norm = {rule, scratch.scale};
}

}  // namespace

bool normalise(Pass& pass, const View& input, const NormaliseScratch& scratch) {
  const Norm norm = pass.spec->normalisation.norm;
  switch (norm) {
    case Norm::frobenius:
      by_frobenius(pass, input, scratch);
      break;
    case Norm::schatten4:
      by_schatten4(pass, input, scratch);
      break;
    case Norm::aol:
      by_aol(pass, input, scratch);
      break;
    case Norm::none:
      pass.device->convert({.out = pass.x.stored(), .in = input});
      break;
  }
  return norm == Norm::schatten4;
}

}  // namespace muonbench
