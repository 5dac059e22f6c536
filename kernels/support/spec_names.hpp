#pragma once

#include <array>
#include <optional>

#include "kernels/ranks/partition.hpp"
#include "kernels/support/names.hpp"
#include "muonbench/spec/hyperparameters.hpp"
#include "muonbench/spec/newton_schulz.hpp"
#include "muonbench/spec/plan.hpp"

// The words for each choice, in flags, ids and reports.

namespace muonbench {

inline constexpr auto precision_names = std::to_array<Named<Precision>>({
    {"fp32", Precision::fp32},
    {"tf32", Precision::tf32},
    {"bf16", Precision::bf16},
    {"fp16", Precision::fp16},
    {"highest", Precision::fp32},
    {"high", Precision::tf32},
    {"medium", Precision::tf32},
    {"float32", Precision::fp32},
    {"bfloat16", Precision::bf16},
    {"float16", Precision::fp16},
});
inline constexpr auto storage_names = std::to_array<Named<Storage>>(
    {{"fp32", Storage::fp32}, {"bf16", Storage::bf16}, {"fp16", Storage::fp16}});
inline constexpr auto variant_names = [] {
  std::array<Described<std::optional<Variant>>, all_variants.size() + 1> names{
      {{"auto", std::nullopt,
        "gram in fp32 and fp16 if one side is twice the other; else symmetric"}}};
  std::ranges::transform(all_variants, names.begin() + 1, [](const auto& row) {
    return Described<std::optional<Variant>>{row.name, row.value, row.summary};
  });
  return names;
}();
inline constexpr auto products_names =
    std::to_array<Named<std::optional<Products>>>({{"auto", std::nullopt},
                                                   {"library", Products::library},
                                                   {"full", Products::full},
                                                   {"tiles", Products::tiles},
                                                   {"triangle", Products::triangle},
                                                   {"fused", Products::fused}});

inline constexpr auto eps_mode_names =
    std::to_array<Named<EpsMode>>({{"clamp", EpsMode::clamp}, {"add", EpsMode::add}});
inline constexpr auto transpose_names = std::to_array<Named<std::optional<bool>>>(
    {{"auto", std::nullopt}, {"yes", true}, {"no", false}});
inline constexpr auto scale_names =
    std::to_array<Named<ScaleRule>>({{"shape_scaling", ScaleRule::shape_scaling},
                                     {"spectral", ScaleRule::spectral},
                                     {"unit_rms_norm", ScaleRule::unit_rms_norm},
                                     {"match_rms_adamw", ScaleRule::match_rms_adamw},
                                     {"none", ScaleRule::none}});
inline constexpr auto momentum_form_names = std::to_array<Named<MomentumForm>>(
    {{"average", MomentumForm::average}, {"sum", MomentumForm::sum}});
inline constexpr auto decay_names =
    std::to_array<Named<Decay>>({{"decoupled", Decay::decoupled},
                                 {"coupled", Decay::coupled},
                                 {"cautious", Decay::cautious},
                                 {"independent", Decay::independent}});
inline constexpr auto nesterov_form_names =
    std::to_array<Named<NesterovForm>>({{"usual", NesterovForm::usual},
                                        {"optax", NesterovForm::optax},
                                        {"heavyball", NesterovForm::heavyball}});
inline constexpr auto weights_names =
    std::to_array<Named<Weights>>({{"out_in", Weights::out_in}, {"in_out", Weights::in_out}});
inline constexpr auto lanes_names =
    std::to_array<Named<Lanes>>({{"rows", Lanes::rows}, {"auto", Lanes::automatic}});
inline constexpr auto parallel_names =
    std::to_array<Named<Parallel>>({{"none", Parallel::none},
                                    {"duplicated", Parallel::duplicated},
                                    {"distributed", Parallel::distributed},
                                    {"sharded", Parallel::sharded}});
inline constexpr auto truth_names =
    std::to_array<Named<bool>>({{"yes", true}, {"no", false}, {"true", true}, {"false", false}});

}  // namespace muonbench
