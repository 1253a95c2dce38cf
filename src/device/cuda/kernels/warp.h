// Affine warps, as picture/augment/warp.rs.

typedef struct { const Pixel *pixels; int width, height; } Image;

// Past its edge, a picture repeats it.
INLINE Pixel pixel_near(Image image, int x, int y) {
    return image.pixels[within(y, 0, image.height - 1) * image.width + within(x, 0, image.width - 1)];
}

INLINE int64_t nearest_along(const double *line, int bits, int x, int y) {
    double one = (double)(1ull << bits);
    int64_t start = (int64_t)floor((line[2] + line[0] * 0.5 + line[1] * 0.5) * one + 0.5);
    return (start + (int64_t)floor(line[1] * one + 0.5) * y + (int64_t)floor(line[0] * one + 0.5) * x) >> bits;
}

INLINE Pixel warp_to_nearest(Image image, const Edit *edit, int x, int y) {
    int bits = edit->matrix[1] == 0 && edit->matrix[3] == 0 ? 32 : 16;
    int64_t u = nearest_along(edit->matrix, bits, x, y), v = nearest_along(edit->matrix + 3, bits, x, y);
    return u >= 0 && u < image.width && v >= 0 && v < image.height ? pixel_near(image, (int)u, (int)v) : edit->fill;
}

INLINE float warp_weight(int filter, int tap, float part) {
    float rest = 1 - part, both = filter == BICUBIC ? part * rest : 0;
    return tap == 0 ? -both * rest : tap == 1 ? rest + both * rest : tap == 2 ? part + both * part : -both * part;
}

INLINE Pixel shift_lines(Image image, const Edit *edit, int x, int y) {
    bool is_across = edit->kind == SHIFT_ROWS;
    int along = is_across ? x : y, length = is_across ? image.width : image.height;
    double offset = is_across ? edit->matrix[1] * (y + 0.5) + edit->matrix[2] : edit->matrix[3] * (x + 0.5) + edit->matrix[5];
    if (!(along >= ceil(-0.5 - offset) && along < ceil(length - 0.5 - offset))) return edit->fill;
    int weights[4], sums[3] = {1 << (WEIGHT_BITS - 1), 1 << (WEIGHT_BITS - 1), 1 << (WEIGHT_BITS - 1)};
    UNROLL for (int tap = 0; tap < 4; tap++)
        weights[tap] = (int)roundf(warp_weight(edit->filter, tap, (float)(offset - floor(offset))) * (1 << WEIGHT_BITS));
    weights[1] = (1 << WEIGHT_BITS) - weights[0] - weights[2] - weights[3];
    UNROLL for (int tap = 0; tap < 4; tap++) {
        int at = along + (int)floor(offset) - 1 + tap;
        Pixel pixel = pixel_near(image, is_across ? at : x, is_across ? y : at);
        UNROLL for (int channel = 0; channel < 3; channel++) sums[channel] += channel_of(pixel, channel) * weights[tap];
    }
    return saturated(sums[0] >> WEIGHT_BITS, sums[1] >> WEIGHT_BITS, sums[2] >> WEIGHT_BITS);
}

// The bilinear filter's outer weights are zero, and adding those changes no bit.
INLINE Pixel warp_freely(Image image, const Edit *edit, int x, int y) {
    const double *m = edit->matrix;
    double u = m[0] * (x + 0.5) + m[1] * (y + 0.5) + m[2], v = m[3] * (x + 0.5) + m[4] * (y + 0.5) + m[5];
    if (!(u >= 0 && u < image.width && v >= 0 && v < image.height)) return edit->fill;
    double left = floor(u - 0.5), top = floor(v - 0.5);
    float sums[3] = {0, 0, 0};
    UNROLL for (int row = 0; row < 4; row++) {
        float line[3] = {0, 0, 0}, down = warp_weight(edit->filter, row, (float)(v - 0.5 - top));
        UNROLL for (int tap = 0; tap < 4; tap++) {
            Pixel pixel = pixel_near(image, (int)left - 1 + tap, (int)top - 1 + row);
            float across = warp_weight(edit->filter, tap, (float)(u - 0.5 - left));
            UNROLL for (int channel = 0; channel < 3; channel++) line[channel] += channel_of(pixel, channel) * across;
        }
        UNROLL for (int channel = 0; channel < 3; channel++) sums[channel] += line[channel] * down;
    }
    return saturated((int)rintf(sums[0]), (int)rintf(sums[1]), (int)rintf(sums[2]));
}
