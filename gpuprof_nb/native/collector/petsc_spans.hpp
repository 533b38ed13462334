// PETSc's events and stages as spans. PETSc is found at run time, so none of its headers is used.
#pragma once

#include <dlfcn.h>

#include <cstdint>

namespace gpuprof::petsc {

// PetscLogPLB and PetscLogPLE: an event, an unused number, and four objects. 0 is success.
using EventCallback = int (*)(int, int, void*, void*, void*, void*);

// record/petsc.py words these.
enum Outcome : int { kDone, kWithoutStages, kUnknownLayout, kNoRoom, kDisplaced, kStagesFromEvents, kWithoutFilter };

template <class Pointer>
bool find(void* library, const char* name, Pointer& found) {
    found = reinterpret_cast<Pointer>(dlsym(library, name));
    return found != nullptr;
}

// False if this PETSc was built without logging.
bool start_counting(void* library);
void stop_counting();
void begin_event(int event, const char* name);
void end_event(int event);
void begin_stage(int stage, const char* name);
void end_stage(int stage);

// From PETSc 3.20, which has log handlers. `comm` is MPI_COMM_SELF.
Outcome add_handler(void* library, uintptr_t comm);
void remove_handler();
// Before it, when there was one pair of callbacks.
Outcome chain_callbacks(void* library);
Outcome unchain_callbacks();

}  // namespace gpuprof::petsc
