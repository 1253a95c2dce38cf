// A stand-in for NVIDIA's driver library that makes a missing wait corrupt data.
//
// Work is queued per stream and runs as late as the CUDA rules allow: only when the host waits
// for it, or for something ordered behind it. Touching freed memory aborts the process.
//
// STAND_IN_DEVICE_BYTES and STAND_IN_PINNED_BYTES limit the two kinds of memory.
// STAND_IN_NO_POOLS makes it a GPU without the stream-ordered allocator.
// STAND_IN_REFUSE_FREES and STAND_IN_REFUSE_EVENT_WAITS make those calls fail.
// STAND_IN_WRONG_PIXEL spoils what the decoder writes.
// STAND_IN_IDLE leaves out all copies and kernels after the first read, to time the host alone.

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, NOT_READY = 600 };
enum { CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901, CAPTURE_ISOLATION = 905, UNKNOWN = 999 };
enum { ATTRIBUTE_MEMORY_POOLS = 115 };
enum kind { DEVICE, PINNED, ANY };

static void fail(const char *message) {
    fprintf(stderr, "stand-in driver: %s\n", message);
    abort();
}

static pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;
static int primary_context;
static _Thread_local void *current_context;

static void unlock(pthread_mutex_t **lock) { pthread_mutex_unlock(*lock); }

#define LOCK() \
    pthread_mutex_t *held __attribute__((cleanup(unlock))) = &big_lock; \
    pthread_mutex_lock(held)
#define ENTER() \
    if (current_context != &primary_context) return INVALID_CONTEXT; \
    LOCK()

// Graph capture, one at a time. No graph is recorded: only what would invalidate it is modelled.

enum capture_mode { GLOBAL, THREAD_LOCAL, RELAXED };

static _Thread_local enum capture_mode thread_mode;
static struct {
    void *stream;
    pthread_t thread;
    enum capture_mode mode;
    bool is_invalidated;
} capture;

static bool capture_forbids_unsafe_calls(void) {
    if (!capture.stream || capture.mode == RELAXED || thread_mode == RELAXED) return false;
    return pthread_equal(capture.thread, pthread_self()) || (capture.mode == GLOBAL && thread_mode == GLOBAL);
}

static int invalidate_capture(int error) {
    capture.is_invalidated = true;
    return error;
}

// NVIDIA does not list its "potentially unsafe" calls. Here they are all that allocate, free,
// load, or wait or ask for work.
#define UNSAFE_IN_CAPTURE() \
    if (capture_forbids_unsafe_calls()) return invalidate_capture(CAPTURE_UNSUPPORTED)
#define ENTER_UNSAFE() \
    ENTER(); \
    UNSAFE_IN_CAPTURE()
#define REFUSE_IF(setting) \
    if (getenv("STAND_IN_REFUSE_" setting)) return UNKNOWN

// Memory

struct allocation {
    char *start;
    size_t size;
    enum kind kind;
    bool was_copied_from;
    struct allocation *next;
};

static struct allocation *allocations;
static uint64_t live_bytes[2], allocation_count[2], pageable_uploads, peak_device_bytes;
static bool is_idle;

static struct allocation *find(const void *start, size_t size, enum kind kind) {
    for (struct allocation *a = allocations; a; a = a->next) {
        bool inside = (char *)start >= a->start && (char *)start + size <= a->start + a->size;
        if (inside && (kind == ANY || kind == a->kind)) return a;
    }
    return NULL;
}

static void *live(void *start, size_t size, enum kind kind) {
    if (!find(start, size, kind)) fail("access to memory that is freed or out of bounds");
    return start;
}

static uint64_t capacity(enum kind kind) {
    const char *limit = getenv(kind == DEVICE ? "STAND_IN_DEVICE_BYTES" : "STAND_IN_PINNED_BYTES");
    return limit ? strtoull(limit, NULL, 10) : 1ull << 34;
}

static int allocate(void **start, size_t size, enum kind kind) {
    if (live_bytes[kind] + size > capacity(kind)) return OUT_OF_MEMORY;
    if (posix_memalign(start, 512, size)) return OUT_OF_MEMORY;
    memset(*start, 0xCD, size);
    struct allocation *a = malloc(sizeof *a);
    *a = (struct allocation){*start, size, kind, false, allocations};
    allocations = a;
    live_bytes[kind] += size;
    if (live_bytes[DEVICE] > peak_device_bytes) peak_device_bytes = live_bytes[DEVICE];
    allocation_count[kind]++;
    return OK;
}

static void release(void *start, enum kind kind) {
    struct allocation **link = &allocations;
    while (*link && ((*link)->start != start || (*link)->kind != kind)) link = &(*link)->next;
    struct allocation *a = *link;
    if (!a) fail("free of memory that is not allocated");
    *link = a->next;
    live_bytes[kind] -= a->size;
    free(a->start);
    free(a);
}

#include "stages.c"

#include "ptx.c"

// Streams

// A point in a stream: just behind its first `count` operations.
struct mark {
    struct stream *stream;
    uint64_t count;
};

struct operation {
    enum { WAIT, COPY, FREE, KERNEL } type;
    struct mark mark;
    void *to, *from;
    size_t size;
    struct launch launch;
    struct operation *next;
};

struct stream {
    struct operation *first, *last;
    uint64_t queued, done;
    bool is_per_thread;
    struct stream *next;
};

static struct stream legacy, *streams = &legacy;
static _Thread_local struct stream *per_thread;
static _Thread_local uint64_t host_waits;

static struct stream *new_stream(bool is_per_thread) {
    struct stream *stream = malloc(sizeof *stream);
    *stream = (struct stream){.is_per_thread = is_per_thread, .next = streams};
    return streams = stream;
}

static struct stream *resolve(void *handle) {
    if (handle == (void *)2) return per_thread ? per_thread : (per_thread = new_stream(true));
    return handle == NULL || handle == (void *)1 ? &legacy : handle;
}

static struct mark end_of(struct stream *stream) { return (struct mark){stream, stream->queued}; }

static void append(struct stream *stream, struct operation operation) {
    struct operation *copy = malloc(sizeof *copy);
    *copy = operation;
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->queued++;
}

// The legacy stream and the per-thread streams wait for each other. Created ones do not.
static struct mark enqueue(void *handle, struct operation operation) {
    struct stream *stream = resolve(handle);
    for (struct stream *other = streams; other; other = other->next) {
        if (stream == &legacy ? other->is_per_thread : stream->is_per_thread && other == &legacy)
            append(stream, (struct operation){.type = WAIT, .mark = end_of(other)});
    }
    append(stream, operation);
    return end_of(stream);
}

static bool is_reached(struct mark mark) { return !mark.stream || mark.stream->done >= mark.count; }

static void run_to(struct mark mark) {
    while (!is_reached(mark)) {
        struct operation *op = mark.stream->first;
        switch (op->type) {
        case WAIT: run_to(op->mark); break;
        case COPY: if (!is_idle) memcpy(live(op->to, op->size, ANY), live(op->from, op->size, ANY), op->size); break;
        case FREE: release(op->to, DEVICE); break;
        case KERNEL: if (!is_idle) run_kernel(&op->launch); break;
        }
        mark.stream->first = op->next;
        mark.stream->done++;
        free(op);
    }
}

static int host_wait(struct mark mark) {
    host_waits += !is_reached(mark);
    run_to(mark);
    return OK;
}

static struct mark record(void *stream) { return enqueue(stream, (struct operation){.type = WAIT}); }

static int copy(void *to, void *from, size_t size, void *stream, void *host) {
    struct allocation *pinned = host ? find(host, size, PINNED) : NULL;
    if (host && !pinned) {
        // With pageable memory the call blocks until its turn comes.
        pageable_uploads += host == from;
        host_wait(record(stream));
        live(host == from ? to : from, size, DEVICE);
        memcpy(to, from, size);
        is_idle = host == to && getenv("STAND_IN_IDLE");
        return OK;
    }
    if (pinned) pinned->was_copied_from = true;
    enqueue(stream, (struct operation){.type = COPY, .to = to, .from = from, .size = size});
    return OK;
}

// The driver's interface

int cuInit(unsigned flags) { return OK; }
int cuDriverGetVersion(int *version) { *version = 12040; return OK; }
int cuDeviceGetCount(int *count) { *count = 1; return OK; }
int cuDeviceGet(int *device, int ordinal) { *device = 0; return ordinal ? INVALID_DEVICE : OK; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "stand-in"); return OK; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &primary_context; return OK; }
int cuDevicePrimaryCtxRelease_v2(int device) { return OK; }
int cuCtxGetCurrent(void **context) { *context = current_context; return OK; }
int cuCtxSetCurrent(void *context) { current_context = context; return OK; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == ATTRIBUTE_MEMORY_POOLS && !getenv("STAND_IN_NO_POOLS");
    return OK;
}

int cuGetErrorString(int code, const char **text) {
    *text = code == OUT_OF_MEMORY ? "out of memory" : "error";
    return OK;
}

int cuCtxSynchronize(void) {
    ENTER_UNSAFE();
    for (struct stream *stream = streams; stream; stream = stream->next) host_wait(end_of(stream));
    return OK;
}

int cuStreamCreate(void **stream, unsigned flags) { ENTER_UNSAFE(); *stream = new_stream(false); return OK; }
int cuStreamDestroy_v2(void *stream) { ENTER_UNSAFE(); return OK; }
int cuStreamSynchronize(void *stream) { ENTER_UNSAFE(); return host_wait(record(stream)); }

int cuStreamWaitEvent(void *stream, struct mark *event, unsigned flags) {
    ENTER();
    if (capture.stream && stream == capture.stream) return invalidate_capture(CAPTURE_ISOLATION);
    enqueue(stream, (struct operation){.type = WAIT, .mark = *event});
    return OK;
}

int cuThreadExchangeStreamCaptureMode(enum capture_mode *mode) {
    enum capture_mode old = thread_mode;
    thread_mode = *mode;
    *mode = old;
    return OK;
}

int cuStreamBeginCapture_v2(void *stream, enum capture_mode mode) {
    ENTER();
    if (capture.stream || !stream) return CAPTURE_UNSUPPORTED;
    capture = (typeof(capture)){stream, pthread_self(), mode, false};
    return OK;
}

int cuStreamEndCapture(void *stream, void **graph) {
    ENTER();
    *graph = capture.stream = NULL;
    return capture.is_invalidated ? CAPTURE_INVALIDATED : OK;
}

int cuEventCreate(void **event, unsigned flags) { ENTER(); *event = calloc(1, sizeof(struct mark)); return OK; }
int cuEventDestroy_v2(void *event) { ENTER_UNSAFE(); free(event); return OK; }
int cuEventRecord(struct mark *event, void *stream) { ENTER(); *event = record(stream); return OK; }
int cuEventQuery(struct mark *event) { LOCK(); UNSAFE_IN_CAPTURE(); return is_reached(*event) ? OK : NOT_READY; }
int cuEventSynchronize(struct mark *event) { ENTER_UNSAFE(); REFUSE_IF("EVENT_WAITS"); return host_wait(*event); }

int cuMemHostAlloc(void **start, size_t size, unsigned flags) { ENTER_UNSAFE(); return allocate(start, size, PINNED); }
int cuMemFreeHost(void *start) { ENTER_UNSAFE(); REFUSE_IF("FREES"); release(start, PINNED); return OK; }
int cuMemAlloc_v2(void **start, size_t size) { ENTER_UNSAFE(); return allocate(start, size, DEVICE); }
int cuMemFree_v2(void *start) { ENTER_UNSAFE(); REFUSE_IF("FREES"); release(start, DEVICE); return OK; }
int cuMemAllocAsync(void **start, size_t size, void *stream) { return cuMemAlloc_v2(start, size); }

int cuMemFreeAsync(void *start, void *stream) {
    ENTER_UNSAFE();
    REFUSE_IF("FREES");
    enqueue(stream, (struct operation){.type = FREE, .to = start});
    return OK;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    ENTER();
    *total = capacity(DEVICE);
    *available = *total - live_bytes[DEVICE];
    return OK;
}

int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size, void *stream) { ENTER(); return copy(to, from, size, stream, from); }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size, void *stream) { ENTER(); return copy(to, from, size, stream, to); }
int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t size, void *stream) { ENTER(); return copy(to, from, size, stream, NULL); }

int cuModuleLoadData(void **module, const char *text) { ENTER_UNSAFE(); *module = load_module(text); return OK; }

int cuModuleGetFunction(void **function, struct kernel *module, const char *name) {
    ENTER();
    *function = find_kernel(module, name);
    return OK;
}

int cuModuleUnload(struct kernel *module) { ENTER_UNSAFE(); module->is_loaded = false; return OK; }

int cuLaunchKernel(struct kernel *kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                   void *stream, uint64_t **arguments, void **extra) {
    ENTER();
    if (!blocks || !threads || !blocks_y || blocks_y > 65535 || blocks_z * threads_y * threads_z != 1) fail("bad grid");
    struct operation op = {.type = KERNEL, .launch = {kernel, blocks, blocks_y, threads, {0}}};
    for (int at = 0; at < kernel->parameters; at++) op.launch.arguments[at] = *arguments[at];
    enqueue(stream, op);
    return OK;
}

// What the tests ask

uint64_t stand_in_pinned_bytes(void *unused) { LOCK(); return live_bytes[PINNED]; }
uint64_t stand_in_peak_device_bytes(void *unused) { LOCK(); return peak_device_bytes; }
uint64_t stand_in_allocations(void *unused) { LOCK(); return allocation_count[DEVICE] + allocation_count[PINNED]; }
uint64_t stand_in_pageable_uploads(void *unused) { LOCK(); return pageable_uploads; }
uint64_t stand_in_waits_of_this_thread(void *unused) { return host_waits; }

uint64_t stand_in_was_copied_from(const void *start) {
    LOCK();
    struct allocation *a = find(start, 1, PINNED);
    return a && a->was_copied_from;
}
