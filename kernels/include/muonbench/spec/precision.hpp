#pragma once

#include <cstdint>

namespace muonbench {

/// How a number is held in memory.
enum class Storage : std::uint8_t { fp32, bf16, fp16 };

/// How matrices are stored and multiplied. Every product accumulates in fp32.
enum class Precision : std::uint8_t { fp32, tf32, bf16, fp16 };

constexpr Storage storage_of(Precision precision) {
  switch (precision) {
    case Precision::bf16:
      return Storage::bf16;
    case Precision::fp16:
      return Storage::fp16;
    case Precision::fp32:
    case Precision::tf32:
      break;
  }
  return Storage::fp32;
}

constexpr std::int64_t bytes_of(Storage storage) {
  switch (storage) {
    case Storage::bf16:
    case Storage::fp16:
      return 2;
    case Storage::fp32:
      break;
  }
  return 4;
}

}  // namespace muonbench
