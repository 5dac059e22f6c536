// Pulls a weight matrix to the identity with Muon, and a bias to 1 with AdamW.
#include <iostream>
#include <vector>

#include <muonbench/optimizer.hpp>
#include <muonbench/state_file.hpp>

int main() try {
  constexpr int n = 64;
  std::vector<float> w(n * n, 0.01F), dw(n * n), b(n), db(n);

  muonbench::OptimizerSettings settings;
  settings.others.hyperparameters.lr = 0.02;
  muonbench::Optimizer optimizer({.muon = {{"weight", {1, n, n}, w.data(), dw.data()}},
                                  .others = {{"bias", {1, 1, n}, b.data(), db.data()}}},
                                 settings, {.device = "cpu"});
  for (int step = 0; step <= 200; ++step) {
    for (int i = 0; i < n * n; ++i) dw[i] = w[i] - (i / n == i % n ? 1.0F : 0.0F);
    for (int i = 0; i < n; ++i) db[i] = b[i] - 1;
    double loss = 0;
    for (const float error : dw) loss += error * error / 2;
    for (const float error : db) loss += error * error / 2;
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << loss << '\n';
    optimizer.step(1 - step / 200.0);  // a schedule of our own
  }
  muonbench::save_state("muon.safetensors", optimizer.state());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
