#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "kernels/product.hpp"

namespace muonbench {

/// One way in which a device can carry out products. Each function is given a product with an
/// untransposed result, and all but the first only one that is supported.
struct ProductImplementation {
  Products name = Products::library;
  bool is_default = false;  ///< it takes the products that it can run and that have no plan
  /// Why it cannot run the product, or nothing.
  std::function<std::string_view(const Product&)> why_unsupported = [](const Product&) {
    return std::string_view();
  };
  /// The plans that are worth timing. The first is the usual one. Only `library` always has one.
  std::function<std::vector<ProductPlan>(const Product&)> candidates;
  /// The operations that `run` really performs.
  std::function<double(const Product&)> flops;
  /// On the host: whether it uses instructions for the product's 16-bit type.
  std::function<bool(const Product&)> is_native = [](const Product&) { return false; };
  std::function<void(const Product&)> run;
};

/// A device's implementations. The first is `library`, which supports every product.
using ProductTable = std::vector<ProductImplementation>;

/// The implementation that the product's plan names, or else the library. A plan can come from a
/// state file, and so from a machine that had more to offer.
inline const ProductImplementation& implementation_for(const ProductTable& table,
                                                       const Product& product) {
  for (const ProductImplementation& row : table) {
    const bool is_meant =
        product.plan == ProductPlan{} ? row.is_default : row.name == product.plan.products;
    if (is_meant && row.why_unsupported(product).empty()) return row;
  }
  return table.front();
}

}  // namespace muonbench
