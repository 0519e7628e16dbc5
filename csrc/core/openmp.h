// The functions of the OpenMP runtime, in each of the three ways that cmake/openmp.cmake may
// choose.
#pragma once

#if defined(_OPENMP)
#include <omp.h>
#else

enum omp_proc_bind_t {
  omp_proc_bind_false = 0,
  omp_proc_bind_master = 2,
  omp_proc_bind_spread = 4
};
enum omp_pause_resource_t { omp_pause_soft = 1 };

#if defined(TINYDNN_LIBGOMP)

// GCC's runtime under Clang, which can neither compile a parallel region for it nor find its
// header.
extern "C" {
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_thread_num();
int omp_get_num_threads();
int omp_in_parallel();
int omp_get_max_threads();
void omp_set_num_threads(int);
int omp_get_dynamic();
void omp_set_dynamic(int);
int omp_get_thread_limit();
int omp_get_max_active_levels();
int omp_get_num_procs();
omp_proc_bind_t omp_get_proc_bind();
int omp_get_num_places();
int omp_get_place_num_procs(int place);
void omp_get_place_proc_ids(int place, int* cpus);
int omp_pause_resource_all(omp_pause_resource_t);
}

#else

// No runtime: these answer as one would that grants a single thread.
inline int omp_get_thread_num() { return 0; }
inline int omp_get_num_threads() { return 1; }
inline int omp_in_parallel() { return 0; }
inline int omp_get_max_threads() { return 1; }
inline void omp_set_num_threads(int) {}
inline int omp_get_dynamic() { return 0; }
inline void omp_set_dynamic(int) {}
inline int omp_get_thread_limit() { return 1; }
inline int omp_get_max_active_levels() { return 0; }
inline int omp_get_num_procs() { return 1; }
inline omp_proc_bind_t omp_get_proc_bind() { return omp_proc_bind_false; }
inline int omp_get_num_places() { return 0; }
inline int omp_get_place_num_procs(int) { return 0; }
inline void omp_get_place_proc_ids(int, int*) {}
inline int omp_pause_resource_all(omp_pause_resource_t) { return 0; }

#endif
#endif
