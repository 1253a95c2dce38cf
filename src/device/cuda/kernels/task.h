// What every stage is given, and the arithmetic that they share.

#ifdef __CUDACC__
#define INLINE static __device__ __forceinline__
#define CONSTANT static __device__ const
#define UNROLL _Pragma("unroll")
#define COUNT_ONE(counter) atomicAdd(counter, 1u)
#else
#define INLINE static inline
#define CONSTANT static const
#define UNROLL
#define COUNT_ONE(counter) (++*(counter))
#endif

#define ALIGNED __attribute__((aligned(16)))

// A launch's parameters.
typedef struct {
    const uint8_t *rows;
    const Batch *batch;
    uint8_t *scratch, *out;
    uint32_t round;
} Launch;

// One row's part of a launch.
typedef struct {
    Launch launch;
    const Job *job;
    const Row *row;
    uint8_t *scratch;
} Task;

// Red, green and blue, from the lowest byte up.
typedef uint32_t Pixel;

INLINE Task task_of(Launch launch, uint32_t number) {
    const Job *job = (const Job *)(launch.batch + 1) + number;
    Task task = {launch, job, (const Row *)(launch.rows + job->row), launch.scratch + job->scratch};
    return task;
}

// What the host put `offset` bytes into the row.
INLINE const uint8_t *sent(Task task, uint32_t offset) { return (const uint8_t *)task.row + offset; }

// Each stage reads one of the row's two buffers and writes the other.
INLINE uint8_t *buffer(Task task, uint32_t number) { return task.scratch + task.row->buffers[number % 2]; }

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int most(int a, int b) { return a > b ? a : b; }
INLINE int within(int value, int low, int high) { return least(most(value, low), high); }
INLINE int channel_of(Pixel pixel, int channel) { return pixel >> 8 * channel & 255; }

INLINE Pixel saturated(int red, int green, int blue) {
    return within(red, 0, 255) | within(green, 0, 255) << 8 | within(blue, 0, 255) << 16;
}

INLINE bool is_inside(const Box *box, int x, int y) {
    return x >= box->start[0] && x < box->end[0] && y >= box->start[1] && y < box->end[1];
}
