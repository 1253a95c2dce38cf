// Runs the decoder's kernels from their own source, compiled for the host. Included by driver.c.

#include "../../../src/device/cuda/kernels/decode.cu"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

// Checks that a part of a buffer is there, and tells the sanitizer whether a kernel may touch it.
static void set_access(const void *start, size_t size, bool is_allowed) {
    if (!size) return;
    live((void *)start, size, DEVICE);
    if (is_allowed) ASAN_UNPOISON_MEMORY_REGION(start, size);
    else ASAN_POISON_MEMORY_REGION(start, size);
}

static void set_buffer_access(const void *start, bool is_allowed) {
    struct allocation *a = find(start, 1, DEVICE);
    if (!a) fail("a kernel was given memory that is freed");
    set_access(a->start, a->size, is_allowed);
}

static void set_row_access(Launch launch, uint32_t job, bool is_allowed) {
    Task task = task_of(launch, job);
    set_access(task.row, sizeof(Row), true);
    set_access(task.scratch, task.row->scratch_bytes, is_allowed);
    set_access(task.row, task.row->bytes, is_allowed);
}

// A job may touch only its own row, scratch and pixels; in the last stage, its partner's row too.
static void set_job_access(Launch launch, uint32_t job, bool is_last_stage, bool is_allowed) {
    const Batch *batch = launch.batch;
    const Job *own = task_of(launch, job).job;
    set_row_access(launch, job, is_allowed);
    if (!is_last_stage) return;
    size_t size = (size_t)batch->canvas[0] * batch->canvas[1] * batch->channels * "\1\4\2\2"[batch->element];
    set_row_access(launch, own->partner, is_allowed);
    set_access(launch.out + own->place * size, size, is_allowed);
}

static void run_stage(int stage, unsigned jobs, const uint64_t *arguments) {
    Launch launch = {(void *)arguments[0], (void *)arguments[1], (void *)arguments[2], (void *)arguments[3], arguments[5]};
    const void *shared[] = {launch.rows, launch.scratch, launch.out};
    live((void *)launch.batch, sizeof(Batch) + (arguments[4] + jobs) * sizeof(Job), DEVICE);
    for (int at = 0; at < 3; at++) set_buffer_access(shared[at], false);
    // Backwards, since a GPU keeps no order either.
    for (uint32_t job = arguments[4] + jobs; job-- > arguments[4];) {
        set_job_access(launch, job, stage == STAGES - 1, true);
#define RUN(number, name) if (stage == number) for (int thread = 2; thread--;) { RUN_STAGE(number, name, job, thread, 2) }
        EACH_STAGE(RUN)
        set_job_access(launch, job, stage == STAGES - 1, false);
    }
    for (int at = 0; at < 3; at++) set_buffer_access(shared[at], true);
    if (getenv("STAND_IN_WRONG_PIXEL") && stage == STAGES - 1) launch.out[0] ^= 1;
}
