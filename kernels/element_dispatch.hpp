#pragma once

#include "muonbench/spec/precision.hpp"

namespace muonbench {

template <class T>
using Tag = std::type_identity<T>;

/// Turns a Storage into a back end's C++ type for it, handed to `visit` as a Tag.
template <class Bf16, class Fp16>
struct ElementTypes {
  template <class Visit>
  static void with(Storage storage, Visit visit) {
    switch (storage) {
      case Storage::fp32:
        return visit(Tag<float>{});
      case Storage::bf16:
        return visit(Tag<Bf16>{});
      case Storage::fp16:
        return visit(Tag<Fp16>{});
    }
  }

  template <class Visit>
  static void with(Storage first, Storage second, Visit visit) {
    with(first, [&](auto a) { with(second, [&](auto b) { visit(a, b); }); });
  }
};

}  // namespace muonbench
