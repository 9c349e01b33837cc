if(TARGET anydnn_torch)
  anydnn_test(benchmark SUITE torch
    COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}
    ENV PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/bench OMP_NUM_THREADS=1
      ANYDNN_PROGRAMS=${PROJECT_BINARY_DIR}/bin)
endif()
