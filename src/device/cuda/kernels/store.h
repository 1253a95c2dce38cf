// Writes the batch: normalized, erased, mixed and padded, as vision/recipe/store.rs.

INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, 4);
    return bits;
}

// Both round to nearest, ties to even.
INLINE uint16_t to_bf16(float value) { return (bits_of(value) + 0x7fff + (bits_of(value) >> 16 & 1)) >> 16; }

INLINE uint16_t to_f16(float value) {
    float size = fabsf(value);
    uint32_t sign = bits_of(value) >> 16 & 0x8000, bits = bits_of(size);
    if (size >= 65520) return sign | 0x7c00;
    if (size >= 1.0f / 16384) return sign | (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    // The last bit of 0.5 is worth that of a subnormal half, so the sum does the rounding.
    return sign | (bits_of(size + 0.5f) & 0x7ff);
}

// SplitMix64, as rng/key.rs.
INLINE uint64_t mixed(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
    z = (z ^ z >> 27) * 0x94d049bb133111ebull;
    return z ^ z >> 31;
}

INLINE int finished_sample(Task task, int x, int y, int channel) {
    size_t at = (size_t)y * task.launch.batch->size[0] + x;
    if (task.row->is_rendered) return sent(task, sizeof(Row))[3 * at + channel];
    return channel_of(((const Pixel *)buffer(task, task.row->edits.len))[at], channel);
}

INLINE float normalized(Task task, int x, int y, int channel) {
    const uint64_t GAMMA = 0x9e3779b97f4a7c15ull;
    const Batch *batch = task.launch.batch;
    if (!is_inside(&task.row->erased, x, y)) return finished_sample(task, x, y, channel) * batch->scale[channel] + batch->offset[channel];
    if (!task.row->has_noise) return 0;
    uint64_t line = mixed(mixed(task.row->noise + GAMMA) ^ (3 * y + channel));
    return ((const float *)((const uint8_t *)batch + batch->quantiles))[mixed(line + (x + 1) * GAMMA) >> (64 - QUANTILE_BITS)];
}

INLINE float value_at(Task task, int x, int y, int channel) {
    const Batch *batch = task.launch.batch;
    if (x >= batch->size[0] || y >= batch->size[1]) return 0;
    float own = normalized(task, x, y, channel);
    if (batch->mix == NO_MIX || (batch->mix == PATCH && !is_inside(&batch->patch, x, y))) return own;
    Task partner = task_of(task.launch, task.job->partner);
    if (partner.job == task.job) return own;
    float other = normalized(partner, x, y, channel);
    return batch->mix == PATCH ? other : own * batch->own_weight + other * (1 - batch->own_weight);
}

// Item: one pixel of the canvas.
INLINE void store(Task task, int item) {
    const Batch *batch = task.launch.batch;
    const int x = item % batch->canvas[0], y = item / batch->canvas[0], channels = batch->channels;
    const size_t area = (size_t)batch->canvas[0] * batch->canvas[1];
    uint8_t *out = task.launch.out;
    for (int channel = 0; channel < channels; channel++) {
        size_t at = task.job->place * area * channels + (batch->is_interleaved ? (size_t)item * channels + channel : channel * area + item);
        if (batch->element == U8) {
            out[at] = (uint8_t)finished_sample(task, x, y, channel);
            continue;
        }
        float value = value_at(task, x, y, channel);
        if (batch->element == F32) ((float *)out)[at] = value;
        else ((uint16_t *)out)[at] = batch->element == BF16 ? to_bf16(value) : to_f16(value);
    }
}
