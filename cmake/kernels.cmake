# The CPU's kernels, compiled once for each instruction set.

file(GLOB kernel_sources CONFIGURE_DEPENDS src/backend/cpu/kernels/*.c)
etude_list_header(kernel_families.h ET_KERNEL_FAMILIES "^KERNELS\\(([a-z0-9_]+)\\)" ${kernel_sources})

list(LENGTH ETUDE_ISAS count)

foreach(isa ${ETUDE_ISAS})
  string(TOUPPER ${isa} macro)
  add_library(et_kernels_${isa} OBJECT ${kernel_sources})
  target_link_libraries(et_kernels_${isa} PRIVATE et_base)
  target_compile_definitions(et_kernels_${isa} PRIVATE ET_ISA_${macro})
  target_compile_options(et_kernels_${isa} PRIVATE ${ETUDE_OPTIONS_${isa}} ${ETUDE_OPTIONS_hot} ${ETUDE_OPTIONS_backend})
  if(NOT isa STREQUAL portable)
    target_precompile_headers(et_kernels_${isa} PRIVATE <immintrin.h>) # longer than most kernels take
  endif()
  if(count GREATER 1 AND NOT isa STREQUAL avx2)
    set_target_properties(et_kernels_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # clang-tidy reads each once
  endif()
  target_sources(et_backend PRIVATE $<TARGET_OBJECTS:et_kernels_${isa}>)
endforeach()
