# One small library of the corpus, installed from PyPI. docs/language.md has the figures for all of them.
add_test(NAME corpus/conch
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/corpus.py conch-triton-kernels --verbose
                 --tritonc ${PROJECT_BINARY_DIR}/tritonc --cache ${CMAKE_CURRENT_BINARY_DIR}/cache)
add_test(NAME corpus/conch_results
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/compare.py conch-triton-kernels
                 --tritonc ${PROJECT_BINARY_DIR}/tritonc --cache ${CMAKE_CURRENT_BINARY_DIR}/cache
                 --keep ${CMAKE_CURRENT_BINARY_DIR}/differences)
add_test(NAME corpus/conch_suggested
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/corpus.py conch-triton-kernels --verbose --suggested
                 --output ir --tritonc ${PROJECT_BINARY_DIR}/tritonc --cache ${CMAKE_CURRENT_BINARY_DIR}/cache)
set_tests_properties(corpus/conch_results corpus/conch_suggested PROPERTIES DEPENDS corpus/conch)
