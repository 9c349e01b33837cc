#include <anydnn/anydnn.hpp>
#include <iostream>

int main() {  // NOLINT(bugprone-exception-escape)
  anydnn::Tensor x = anydnn::ones({3, 3});
  std::cout << sum(matmul(x, x)).item() << '\n';
}
