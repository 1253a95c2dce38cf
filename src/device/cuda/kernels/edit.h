// The operations after the resize, as picture/augment/. Round n does each row's nth.

INLINE const Edit *edit_of(Task task) {
    const Span edits = task.row->edits;
    return task.launch.round < edits.len ? (const Edit *)sent(task, edits.start) + task.launch.round : NULL;
}

INLINE Tally *tally_of(Task task) { return (Tally *)(task.scratch + task.row->tallies) + task.launch.round; }

INLINE int luma(Pixel pixel) {
    return (19595 * channel_of(pixel, 0) + 38470 * channel_of(pixel, 1) + 7471 * channel_of(pixel, 2) + 32768) >> 16;
}

INLINE int enhanced(int base, int sample, float factor) {
    float value = base + factor * (sample - base);
    return value > 0 ? value < 255 ? (int)value : 255 : 0;
}

// Item: one pixel.
INLINE void count(Task task, int item) {
    const Edit *edit = edit_of(task);
    if (!edit || (edit->kind != CONTRAST && edit->kind != EQUALIZE && edit->kind != AUTOCONTRAST)) return;
    Pixel pixel = ((const Pixel *)buffer(task, task.launch.round))[item];
    if (edit->kind == CONTRAST) COUNT_ONE(&tally_of(task)->counts[0][luma(pixel)]);
    else for (int channel = 0; channel < 3; channel++) COUNT_ONE(&tally_of(task)->counts[channel][channel_of(pixel, channel)]);
}

// The tones that go by the picture.
INLINE int measured_tone(const Edit *edit, const uint32_t *counts, int sample) {
    uint64_t total = 0, sum = 0, below = 0;
    int low = 255, high = 0;
    for (int value = 0; value < 256; value++) {
        uint64_t count = counts[value];
        total += count, sum += count * value, below += value < sample ? count : 0;
        if (count) low = least(low, value), high = value;
    }
    if (edit->kind == CONTRAST) return enhanced((int)((double)sum / (double)total + 0.5), sample, edit->value);
    if (edit->kind == EQUALIZE) {
        uint64_t step = (total - counts[high]) / 255;
        return step ? least((int)((below + step / 2) / step), 255) : sample;
    }
    if (high <= low) return sample;
    double scale = 255.0 / (high - low);
    return within((int)(sample * scale - low * scale), 0, 255);
}

INLINE int tone(const Edit *edit, const Tally *tally, int channel, int sample) {
    switch (edit->kind) {
    case BRIGHTNESS: return enhanced(0, sample, edit->value);
    case SOLARIZE: return sample < edit->value ? sample : 255 - sample;
    case SOLARIZE_ADD: return sample < 128 ? least(sample + (int)edit->value, 255) : sample;
    case POSTERIZE: return sample & 0xff00 >> least((int)edit->value, 8);
    case INVERT: return 255 - sample;
    default: return measured_tone(edit, tally->counts[edit->kind == CONTRAST ? 0 : channel], sample);
    }
}

// Item: one value of one channel.
INLINE void tabulate(Task task, int item) {
    const Edit *edit = edit_of(task);
    if (edit && edit->kind <= AUTOCONTRAST)
        tally_of(task)->table[item / 256][item % 256] = (uint8_t)tone(edit, tally_of(task), item / 256, item % 256);
}

INLINE int edited_sample(Task task, Image image, const Edit *edit, int x, int y, int channel) {
    Pixel pixel = pixel_near(image, x, y);
    int sample = channel_of(pixel, channel), sum = 4 * sample + 6;
    switch (edit->kind) {
    case SATURATION: return enhanced(luma(pixel), sample, edit->value);
    case TO_GREY: return luma(pixel);
    case SHARPNESS:
        if (x == 0 || y == 0 || x == image.width - 1 || y == image.height - 1) return sample;
        UNROLL for (int at = 0; at < 9; at++) sum += channel_of(pixel_near(image, x + at % 3 - 1, y + at / 3 - 1), channel);
        return enhanced(sum / 13, sample, edit->value);
    default: return tally_of(task)->table[channel][sample];
    }
}

// Item: one pixel.
INLINE void apply(Task task, int item) {
    const Edit *edit = edit_of(task);
    if (!edit) return;
    Image image = {(const Pixel *)buffer(task, task.launch.round), task.row->axes[0].kept, task.row->axes[1].kept};
    int x = item % image.width, y = item / image.width;
    Pixel pixel = 0;
    switch (edit->kind) {
    case WARP_TO_NEAREST: pixel = warp_to_nearest(image, edit, x, y); break;
    case SHIFT_ROWS:
    case SHIFT_COLUMNS: pixel = shift_lines(image, edit, x, y); break;
    case WARP_FREELY: pixel = warp_freely(image, edit, x, y); break;
    default:
        UNROLL for (int channel = 0; channel < 3; channel++) pixel |= edited_sample(task, image, edit, x, y, channel) << 8 * channel;
    }
    ((Pixel *)buffer(task, task.launch.round + 1))[item] = pixel;
}
