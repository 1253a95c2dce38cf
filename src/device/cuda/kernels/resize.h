// Resampling, as picture/resize.rs.

enum { WEIGHT_BITS = 14, FINE_BITS = 8 };

// The first sample that makes result `at`, their count, and their weights.
INLINE int32_t *filter_at(Task task, const Axis *axis, int at) {
    return (int32_t *)(task.scratch + axis->weights) + at * (2 + axis->taps);
}

INLINE double exact_weight(int filter, int tap, double center, double stretch) {
    if (filter == BILINEAR) return stretch - fabs(tap + 0.5 - center);
    double x = fabs((tap - center + 0.5) * (1.0 / stretch));
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// Item: one column of the result, or else one row.
INLINE void weigh(Task task, int item) {
    const Axis *axis = task.row->axes;
    if (item >= axis->kept) item -= axis++->kept;
    int32_t *out = filter_at(task, axis, item);
    int at = axis->first_kept + (axis->is_reversed ? axis->kept - 1 - item : item);
    double scale = (double)axis->length / axis->scaled;
    if (axis->filter == NEAREST) {
        double place = scale * 0.5;
        while (at--) place += scale;
        out[0] = least((int)place, axis->length - 1) - axis->first_read;
        out[1] = 1, out[2] = 1 << (WEIGHT_BITS + FINE_BITS);
        return;
    }
    double stretch = scale > 1 ? scale : 1, support = axis->filter == BICUBIC ? 2 * stretch : stretch;
    double center = (at + 0.5) * scale, total = 0, sum = 0;
    int first = most((int)(center - support + 0.5), 0), end = least((int)(center + support + 0.5), axis->length);
    for (int tap = first; tap < end; tap++) total += exact_weight(axis->filter, tap, center, stretch);
    *out++ = first - axis->first_read, *out++ = end - first;
    for (int tap = first, spent = 0; tap < end; tap++) {
        double weight = exact_weight(axis->filter, tap, center, stretch);
        if (axis->filter == BICUBIC) {
            double scaled = weight / total * (1 << (WEIGHT_BITS + FINE_BITS));
            *out++ = (int)(scaled + copysign(0.5, scaled));
        } else {
            sum += weight;
            int rounded = (int)(sum * ((1 << WEIGHT_BITS) / total) + 0.5);
            *out++ = most(rounded - spent, 0) << FINE_BITS, spent = most(rounded, spent);
        }
    }
}

INLINE void resize(Task task, int item, int pass) {
    const Axis *axes = task.row->axes;
    int along = task.row->first_axis ^ pass;
    int old_width = along && pass ? axes[0].kept : axes[0].read, width = along ? old_width : axes[0].kept;
    int x = item % width, y = item / width, step = along ? old_width : 1;
    const int32_t *filter = filter_at(task, &axes[along], along ? y : x);
    const Pixel *line = (const Pixel *)buffer(task, pass) + (along ? x : y * old_width) + filter[0] * step;
    const int bits = WEIGHT_BITS + FINE_BITS, taps = filter[1];
    int red = 1 << (bits - 1), green = red, blue = red;
    for (int tap = 0; tap < taps; tap++) {
        Pixel pixel = line[tap * step];
        int weight = filter[2 + tap];
        red += channel_of(pixel, 0) * weight, green += channel_of(pixel, 1) * weight, blue += channel_of(pixel, 2) * weight;
    }
    ((Pixel *)buffer(task, pass + 1))[item] = saturated(red >> bits, green >> bits, blue >> bits);
}

// Item: one pixel, once one axis has its new length.
INLINE void resize_first(Task task, int item) { resize(task, item, 0); }

// Item: one pixel of the result.
INLINE void resize_second(Task task, int item) { resize(task, item, 1); }
