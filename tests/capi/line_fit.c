// A whole training run in C99: fits y = 3x - 1.
#include "capi/line_fit.h"

#define TRY(call) \
  if (status == ANYDNN_OK) status = (call)

static anydnn_status run(const char* name, const anydnn_value* arguments, size_t count,
                         anydnn_tensor** result) {
  const anydnn_op* op = NULL;
  anydnn_status status = anydnn_op_find(name, &op);
  TRY(anydnn_call(op, arguments, count, result, 1, NULL));
  return status;
}

static anydnn_status step(anydnn_tensor* x, anydnn_tensor* y, anydnn_tensor** parameters,
                          anydnn_optimizer* optimizer) {
  const int64_t mean = 1;
  anydnn_tensor *guess = NULL, *loss = NULL;
  const anydnn_value layer[] = {ANYDNN_ARG_TENSOR(x), ANYDNN_ARG_TENSOR(parameters[0]),
                                ANYDNN_ARG_TENSOR(parameters[1])};
  anydnn_status status = run("linear", layer, 3, &guess);
  const anydnn_value error[] = {ANYDNN_ARG_TENSOR(guess), ANYDNN_ARG_TENSOR(y),
                                ANYDNN_ARG_INT(mean)};
  TRY(run("mse_loss", error, 3, &loss));
  TRY(anydnn_tensor_backward(loss, NULL, false));
  TRY(anydnn_optimizer_step(optimizer, NULL));
  TRY(anydnn_optimizer_zero_grad(optimizer));
  anydnn_tensor_release(guess);
  anydnn_tensor_release(loss);
  return status;
}

anydnn_status fit_line(double learning_rate, float line[2]) {
  const float xs[] = {-1, 0, 1, 2}, ys[] = {-4, -1, 2, 5};
  const int64_t column[] = {4, 1}, single[] = {1, 1};
  anydnn_status status = ANYDNN_OK;
  anydnn_device* device = NULL;
  anydnn_tensor *x = NULL, *y = NULL, *parameters[2] = {NULL, NULL};
  anydnn_optimizer* optimizer = NULL;

  TRY(anydnn_device_open(NULL, &device));
  TRY(anydnn_tensor_from_host(xs, sizeof xs, column, 2, ANYDNN_FLOAT32, device, &x));
  TRY(anydnn_tensor_from_host(ys, sizeof ys, column, 2, ANYDNN_FLOAT32, device, &y));
  for (int i = 0; i < 2; ++i) {
    const anydnn_value zeros[] = {ANYDNN_ARG_INTS(single, 2 - i), ANYDNN_ARG_INT(ANYDNN_FLOAT32),
                                  ANYDNN_ARG_DEVICE(device)};
    TRY(run("zeros", zeros, 3, &parameters[i]));
    TRY(anydnn_tensor_set_requires_grad(parameters[i], true));
  }
  TRY(anydnn_sgd_create(parameters, 2, learning_rate, 0, 0, false, &optimizer));
  for (int i = 0; i < 60; ++i) TRY(step(x, y, parameters, optimizer));
  for (int i = 0; i < 2; ++i) {
    TRY(anydnn_tensor_read(parameters[i], ANYDNN_FLOAT32, &line[i], sizeof(float)));
    anydnn_tensor_release(parameters[i]);
  }
  anydnn_optimizer_release(optimizer);
  anydnn_tensor_release(x);
  anydnn_tensor_release(y);
  return status;
}
