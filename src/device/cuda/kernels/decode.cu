// The device decoder. `build.sh` makes decode.ptx of this, and the tests compile it as C.
//
// A stage is a function of one item of one row. It has no shared memory and no barrier, so a loop
// can run it as well. To round as the host does, it must be built without fused multiply-add.

#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "layout.h"
#include "task.h"

#include "entropy.h"
#include "paint.h"
#include "resize.h"
#include "warp.h"

#include "edit.h"
#include "store.h"

// Numbered as in layout.rs.
#define EACH_STAGE(DO) \
    DO(0, clear) DO(1, build_tables) DO(2, weigh) DO(3, decode_pieces) DO(4, transform) DO(5, paint) \
    DO(6, resize_first) DO(7, resize_second) DO(8, count) DO(9, tabulate) DO(10, apply) DO(11, store)

// One thread's items, of the row that `job` names.
#define RUN_STAGE(number, stage, job, thread, threads) \
    Task task = task_of(launch, job); \
    int items = number == STAGES - 1 ? launch.batch->canvas[0] * launch.batch->canvas[1] : task.row->items[number]; \
    for (int item = thread; item < items; item += threads) stage(task, item);

#ifdef __CUDACC__
#define KERNEL(number, stage) \
    extern "C" __global__ void stage_##number(const uint8_t *__restrict__ rows, const Batch *__restrict__ batch, \
                                              uint8_t *scratch, uint8_t *out, uint64_t first_job, uint64_t round) { \
        Launch launch = {rows, batch, scratch, out, (uint32_t)round}; \
        RUN_STAGE(number, stage, first_job + blockIdx.y, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x) \
    }
EACH_STAGE(KERNEL)
#endif
