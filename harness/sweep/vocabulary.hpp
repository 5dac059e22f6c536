#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "harness/support/names.hpp"
#include "kernels/ranks/partition.hpp"
#include "kernels/spec/hyperparameters.hpp"
#include "kernels/spec/newton_schulz.hpp"
#include "kernels/spec/plan.hpp"

// The words for each choice, in flags, ids and reports.

namespace muonbench {

/// Which rows a coefficient set gives to a number of steps other than its own.
enum class Extend : std::uint8_t { cycle, repeat_last, tail, never };
enum class Transpose : std::uint8_t { automatic, yes, no };
/// What a tensor of three or more dimensions is. `square` forgets the shape of any.
enum class Layout : std::uint8_t { automatic, batch, conv, square };
enum class Cache : std::uint8_t { cold, warm };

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
inline constexpr auto variant_names =
    std::to_array<Named<std::optional<Variant>>>({{"auto", std::nullopt},
                                                  {"standard", Variant::standard},
                                                  {"symmetric", Variant::symmetric},
                                                  {"gram", Variant::gram}});
inline constexpr auto products_names =
    std::to_array<Named<std::optional<Products>>>({{"auto", std::nullopt},
                                                   {"library", Products::library},
                                                   {"full", Products::full},
                                                   {"tiles", Products::tiles},
                                                   {"triangle", Products::triangle}});
inline constexpr auto norm_names = std::to_array<Named<Norm>>({{"frobenius", Norm::frobenius},
                                                               {"schatten4", Norm::schatten4},
                                                               {"aol", Norm::aol},
                                                               {"none", Norm::none}});
inline constexpr auto eps_mode_names =
    std::to_array<Named<EpsMode>>({{"clamp", EpsMode::clamp}, {"add", EpsMode::add}});
inline constexpr auto extend_names = std::to_array<Named<Extend>>(
    {{"cycle", Extend::cycle}, {"repeat_last", Extend::repeat_last}, {"tail", Extend::tail}});
inline constexpr auto transpose_names = std::to_array<Named<Transpose>>(
    {{"auto", Transpose::automatic}, {"yes", Transpose::yes}, {"no", Transpose::no}});
inline constexpr auto layout_names = std::to_array<Named<Layout>>({{"auto", Layout::automatic},
                                                                   {"batch", Layout::batch},
                                                                   {"conv", Layout::conv},
                                                                   {"square", Layout::square}});
inline constexpr auto scale_names =
    std::to_array<Named<ScaleRule>>({{"shape_scaling", ScaleRule::shape_scaling},
                                     {"spectral", ScaleRule::spectral},
                                     {"unit_rms_norm", ScaleRule::unit_rms_norm},
                                     {"match_rms_adamw", ScaleRule::match_rms_adamw},
                                     {"none", ScaleRule::none}});
inline constexpr auto momentum_form_names = std::to_array<Named<MomentumForm>>(
    {{"average", MomentumForm::average}, {"sum", MomentumForm::sum}});
inline constexpr auto decay_names =
    std::to_array<Named<Decay>>({{"decoupled", Decay::decoupled}, {"coupled", Decay::coupled}});
inline constexpr auto parallel_names =
    std::to_array<Named<Parallel>>({{"none", Parallel::none},
                                    {"duplicated", Parallel::duplicated},
                                    {"distributed", Parallel::distributed},
                                    {"sharded", Parallel::sharded}});
inline constexpr auto truth_names =
    std::to_array<Named<bool>>({{"yes", true}, {"no", false}, {"true", true}, {"false", false}});
inline constexpr auto cache_names =
    std::to_array<Named<Cache>>({{"cold", Cache::cold}, {"warm", Cache::warm}});

}  // namespace muonbench
