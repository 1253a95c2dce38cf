// From coefficients to upright RGB, as picture/simd/portable.rs and picture/jpeg/paint.rs.

typedef struct ALIGNED { int16_t at[64]; } Block;

// One inverse DCT, in place, of eight values that are `step` apart.
INLINE void transform_line(int *v, int step, int bias, int shift) {
    int sum = (v[0] + v[4 * step]) * 8192 + bias, difference = (v[0] - v[4 * step]) * 8192 + bias;
    int outer = v[2 * step] * 10703 + v[6 * step] * 4433, inner = v[2 * step] * 4433 - v[6 * step] * 10704;
    int even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
    int p = v[step], q = v[3 * step], r = v[5 * step], s = v[7 * step];
    int odd[4] = {p * 11363 + q * 9633 + r * 6437 + s * 2260, p * 9633 - q * 2259 - r * 11362 - s * 6436,
                  p * 6437 - q * 11362 + r * 2261 + s * 9633, p * 2260 - q * 6436 + r * 9633 - s * 11363};
    UNROLL for (int at = 0; at < 4; at++) {
        v[at * step] = within((even[at] + odd[at]) >> shift, -32768, 32767);
        v[(7 - at) * step] = within((even[at] - odd[at]) >> shift, -32768, 32767);
    }
}

// A component's sample, by its place in the whole picture.
INLINE uint8_t *sample_at(Task task, const Component *component, int x, int y) {
    const Box *mcus = &task.row->jpeg.mcus;
    int width = 8 * component->blocks[0], height = 8 * component->blocks[1];
    int place = (y - mcus->start[1] * height) * (mcus->end[0] - mcus->start[0]) * width + x - mcus->start[0] * width;
    return buffer(task, 1) + component->first_block * 64 + place;
}

// Item: one block.
INLINE void transform(Task task, int item) {
    const Jpeg *jpeg = &task.row->jpeg;
    int mcu = item / jpeg->unit_count, unit = jpeg->units[item % jpeg->unit_count];
    int columns = jpeg->mcus.end[0] - jpeg->mcus.start[0], v[64];
    const Component *component = &jpeg->components[unit & 3];
    const Block block = ((const Block *)buffer(task, 0))[item], steps = *(const Block *)jpeg->steps[unit & 3];
    UNROLL for (int at = 0; at < 64; at++) v[at] = (int16_t)(block.at[at] * steps.at[at]);
    UNROLL for (int x = 0; x < 8; x++) transform_line(v + x, 8, 1 << 10, 11);
    int left = (jpeg->mcus.start[0] + mcu % columns) * component->blocks[0] + (unit >> 2 & 3);
    int top = (jpeg->mcus.start[1] + mcu / columns) * component->blocks[1] + (unit >> 4);
    uint64_t *out = (uint64_t *)sample_at(task, component, 8 * left, 8 * top);
    int stride = columns * component->blocks[0];
    UNROLL for (int y = 0; y < 8; y++) {
        transform_line(v + 8 * y, 1, (1 << 17) + (128 << 18), 18);
        uint64_t line = 0;
        UNROLL for (int x = 0; x < 8; x++) line |= (uint64_t)within(v[8 * y + x], 0, 255) << 8 * x;
        out[y * stride] = line;
    }
}

// A component under a pixel of the stored picture.
INLINE int upsampled(Task task, int number, int x, int y) {
    const Component *component = &task.row->jpeg.components[number];
    int across = component->scale[0], down = component->scale[1];
    if (across * down == 1) return *sample_at(task, component, x, y);
    if (!component->is_smooth) return *sample_at(task, component, x / across, y / down);
    int near = y >> (down - 1), own = x >> (across - 1);
    int far = down == 1 ? y : within(near + 2 * (y & 1) - 1, 0, component->size[1] - 1);
    int sum = 3 * *sample_at(task, component, own, near) + *sample_at(task, component, own, far);
    if (across == 1) return (sum + 1 + (y & 1)) >> 2;
    int next = within(own + 2 * (x & 1) - 1, 0, component->size[0] - 1);
    int beside = 3 * *sample_at(task, component, next, near) + *sample_at(task, component, next, far);
    return (3 * sum + beside + (down == 2 ? 8 - (x & 1) : 4 + 4 * (x & 1))) >> 4;
}

INLINE Pixel color_at(Task task, int x, int y) {
    int color = task.row->jpeg.color, first = upsampled(task, 0, x, y);
    if (color == GREY) return first * 0x010101;
    int second = upsampled(task, 1, x, y), third = upsampled(task, 2, x, y), cb = second - 128, cr = third - 128;
    Pixel pixel = color == RGB || color == CMYK
        ? saturated(first, second, third)
        : saturated(first + cr + ((cr * 26345 + 32768) >> 16),
                    first - cr + ((cr * 18734 - cb * 22554 + 32768) >> 16),
                    first + 2 * cb + ((32768 - cb * 14942) >> 16));
    if (color != CMYK && color != YCCK) return pixel;
    int white = upsampled(task, 3, x, y);
    Pixel inks = color == CMYK ? ~pixel : pixel, out = 0;
    UNROLL for (int channel = 0; channel < 3; channel++) {
        int product = channel_of(inks, channel) * white + 128;
        out |= (white - ((product + (product >> 8)) >> 8)) << 8 * channel;
    }
    return out;
}

// Item: one pixel of the upright region that the resize reads.
INLINE void paint(Task task, int item) {
    const Jpeg *jpeg = &task.row->jpeg;
    int x = item % task.row->axes[0].read, y = item / task.row->axes[0].read;
    ((Pixel *)buffer(task, 0))[item] = color_at(task, jpeg->origin[0] + x * jpeg->rightwards[0] + y * jpeg->downwards[0],
                                                jpeg->origin[1] + x * jpeg->rightwards[1] + y * jpeg->downwards[1]);
}
