#include "core/cli/command.hpp"

int main(int argc, char** argv) {
  using namespace lamina::cli;
  const Command program{.name = "lamina",
                        .summary = "Compiles neural networks for edge processors, and runs them.",
                        .example =
                            "lamina compile net.onnx --calib photos/ -o net.lam\n"
                            "lamina run net.lam -i cat.jpg",
                        .subcommands = {}};
  return dispatch(program, argc, argv);
}
