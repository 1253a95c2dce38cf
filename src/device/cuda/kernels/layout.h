// What the host sends: the same as src/picture/layout.rs, which describes each field.

enum { GREY, YCBCR, RGB, CMYK, YCCK };
enum { NEAREST, BILINEAR, BICUBIC };
enum { BRIGHTNESS, CONTRAST, SOLARIZE, SOLARIZE_ADD, POSTERIZE, INVERT, EQUALIZE, AUTOCONTRAST,
       SATURATION, TO_GREY, SHARPNESS, WARP_TO_NEAREST, SHIFT_ROWS, SHIFT_COLUMNS, WARP_FREELY };
enum { U8, F32, BF16, F16 };
enum { NO_MIX, BLEND, PATCH };
enum { LOOKUP_BITS = 10, QUANTILE_BITS = 12, STAGES = 12 };

typedef struct { uint32_t start, len; } Span;
typedef struct { int32_t start[2], end[2]; } Box;
typedef struct { int32_t blocks[2], scale[2], size[2], is_smooth, first_block; } Component;
typedef struct { uint32_t bit; int32_t skipped, first, count; uint64_t dc; } Piece;

typedef struct {
    int16_t steps[4][64];
    Component components[4];
    Span tables[8];
    uint8_t units[64];
    Box mcus;
    int32_t unit_count, color, origin[2], rightwards[2], downwards[2];
    uint32_t pieces, unused;
    Span scan;
} Jpeg;

typedef struct {
    int32_t filter, length, scaled, first_kept, kept, is_reversed, first_read, read, taps;
    uint32_t weights;
} Axis;

typedef struct { double matrix[6]; int32_t kind, filter; float value; uint32_t fill; } Edit;

typedef struct {
    Jpeg jpeg;
    Axis axes[2];
    Box erased;
    uint64_t noise;
    uint32_t has_noise, is_rendered, bytes, scratch_bytes, first_axis, tallies, buffers[2];
    Span edits;
    uint32_t items[STAGES];
} Row;

typedef struct { uint64_t row; uint32_t scratch, place, partner, unused; } Job;

typedef struct {
    int32_t size[2], canvas[2], channels, is_interleaved, element, mix;
    Box patch;
    float scale[3], offset[3], own_weight;
    uint32_t quantiles;
} Batch;

// These exist only in scratch memory.

typedef struct {
    // A code's length above its symbol; 0 for a longer code.
    uint16_t lookup[1 << LOOKUP_BITS];
    // By length: the first code that is too large, and what turns a code into a place in the source.
    uint32_t limits[16], offsets[16];
} Huffman;

typedef struct { uint32_t counts[3][256]; uint8_t table[3][256]; } Tally;

static_assert(sizeof(Row) == 1024 && sizeof(Piece) == 24 && sizeof(Edit) == 64, "see layout.rs");
static_assert(sizeof(Job) == 24 && sizeof(Batch) == 80, "see layout.rs");
static_assert(sizeof(Huffman) == 2176 && sizeof(Tally) == 3840, "see layout.rs");
