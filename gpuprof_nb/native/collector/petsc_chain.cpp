// Before 3.20 PETSc has one pair of callbacks, so ours go in front of those that are there.
// Nothing announces a stage, so one is opened around each outermost event.
#include <cstddef>
#include <cstring>
#include <vector>

#include "petsc_spans.hpp"
#include "support.hpp"

namespace gpuprof::petsc {
namespace {

// These versions cannot be asked for a name. The starts of their structures are the same from 3.4 to 3.19,
// but the sizes of the arrays' elements depend on the build, and are found from values that are known.
struct EventRegistry {
    int count;
    int capacity;
    const char* const* entries;  // each begins with a name, and then a class
};

struct StageLog {
    int count;
    int capacity;
    void* stack;
    int current;
    const char* const* entries;  // each begins with a name, and holds its own log of events
    const EventRegistry* events;
};

constexpr int kClassOfFirstEvents = 1211211;  // PETSC_SMALLEST_CLASSID
constexpr size_t kLongestEventEntry = 6;

struct Open {
    int event;
    int stage;
    bool began_stage;
};

struct Chain {
    EventCallback* begin;
    EventCallback* end;
    StageLog** log;
    int (*events_of_stage)(StageLog*, int, const char**);
    EventCallback next_begin;
    EventCallback next_end;
    size_t event_words;
    bool is_on;
    bool saw_a_stage;
} chain;

size_t place_of_events(int stage) {
    const char* wanted = nullptr;
    chain.events_of_stage(*chain.log, stage, &wanted);
    size_t at = 0;
    while ((*chain.log)->entries[at] != wanted) ++at;
    return at;
}

size_t words_in_an_event(const EventRegistry& events) {
    for (size_t words = 2; events.count > 1 && words <= kLongestEventEntry; ++words) {
        if (std::memcmp(static_cast<const void*>(events.entries + words + 1), &kClassOfFirstEvents, sizeof(int)) == 0)
            return words;
    }
    return 0;
}

int on_begin(int event, int unused, void* first, void* second, void* third, void* fourth) {
    const int failure = chain.next_begin != nullptr ? chain.next_begin(event, unused, first, second, third, fourth) : 0;
    without_throwing([&] {
        auto& open = process_wide<std::vector<Open>>();
        const StageLog& log = **chain.log;
        const int stage = log.current;
        const bool begins_stage = stage > 0 && (open.empty() || open.back().stage != stage);
        open.push_back({event, stage, begins_stage});
        chain.saw_a_stage |= begins_stage;
        if (begins_stage) begin_stage(stage, log.entries[place_of_events(stage) - place_of_events(0)]);
        begin_event(event, log.events->entries[static_cast<size_t>(event) * chain.event_words]);
    });
    return failure;
}

int on_end(int event, int unused, void* first, void* second, void* third, void* fourth) {
    auto& open = process_wide<std::vector<Open>>();
    for (size_t at = open.size(); at-- > 0;) {
        if (open[at].event != event) continue;
        end_event(event);
        if (open[at].began_stage) end_stage(open[at].stage);
        open.erase(open.begin() + static_cast<ptrdiff_t>(at));
        break;
    }
    return chain.next_end != nullptr ? chain.next_end(event, unused, first, second, third, fourth) : 0;
}

}  // namespace

Outcome chain_callbacks(void* library) {
    if (!find(library, "PetscLogPLB", chain.begin) || !find(library, "PetscLogPLE", chain.end) ||
        !find(library, "petsc_stageLog", chain.log) || *chain.log == nullptr ||
        !find(library, "PetscStageLogGetEventPerfLog", chain.events_of_stage)) {
        return kUnknownLayout;
    }
    chain.event_words = words_in_an_event(*(*chain.log)->events);
    if (chain.event_words == 0) return kUnknownLayout;
    process_wide<std::vector<Open>>().clear();
    chain.next_begin = *chain.begin;
    chain.next_end = *chain.end;
    *chain.begin = on_begin;
    *chain.end = on_end;
    chain.is_on = true;
    chain.saw_a_stage = false;
    return kDone;
}

Outcome unchain_callbacks() {
    if (!chain.is_on) return kDone;
    chain.is_on = false;
    if (*chain.begin != on_begin) return kDisplaced;
    *chain.begin = chain.next_begin;
    *chain.end = chain.next_end;
    return chain.saw_a_stage ? kStagesFromEvents : kDone;
}

}  // namespace gpuprof::petsc
