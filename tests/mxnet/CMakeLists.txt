set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(pytest ${PROJECT_SOURCE_DIR}/.deps/mxnet/bin/python -m pytest -q -p no:cacheprovider -p no:warnings)
set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/build-mxnet/python OMP_NUM_THREADS=1)

anydnn_test(mxnet_cpu SUITE mxnet COMMAND ${pytest} ${here} ENV ${environment} ANYDNN_DEVICE=cpu)
anydnn_test(mxnet_vulkan SUITE mxnet
  COMMAND ${pytest} ${here} -k "(test_networks and lenet) or one_changed_line or training_resumes or loaders_data"
  ENV ${environment} ANYDNN_DEVICE=vulkan)
anydnn_test(mxnet_vulkan_rest SUITE mxnet EXHAUSTIVE
  COMMAND ${pytest} ${here} -k "test_networks and not lenet" ENV ${environment} ANYDNN_DEVICE=vulkan)
anydnn_test(mxnet_manual SUITE mxnet
  COMMAND ${run_samples} ${here}/manual.py.in ${PROJECT_SOURCE_DIR}/.deps/mxnet/bin/python
  ENV ${environment} ANYDNN_DEVICE=cpu)
anydnn_test(mxnet_install_and_train SUITE mxnet EXHAUSTIVE COMMAND ${here}/install.sh
  ENV CXX=${CMAKE_CXX_COMPILER} OMP_NUM_THREADS=1)
