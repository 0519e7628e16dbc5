// Which CPUs OpenMP's threads run on, when OMP_PROC_BIND or its kin binds them.
#pragma once

#include <vector>

namespace tinydnn {

// Each place is a list of CPUs.
using Places = std::vector<std::vector<int>>;

// The places that OpenMP binds a team to, in order. There are none if it does not bind threads.
Places openmp_places();

// From now on, teams are spread over `places` instead.
void move_teams(Places places);

// After `move_teams`, moves the calling thread's team of `threads`, unless it is there already.
void keep_team_in_place(int threads);

}  // namespace tinydnn
