// From a scan's bits to coefficients, as picture/jpeg/huffman.rs.
//
// An index can be forged, so nothing here trusts the scan, its tables or a piece's position.

CONSTANT uint8_t ZIGZAG[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

typedef struct ALIGNED { uint64_t halves[2]; } Sixteen;

// Item: 16 bytes of the tallies, or of the coefficients that follow them.
INLINE void clear(Task task, int item) {
    Sixteen zeros = {{0, 0}};
    ((Sixteen *)(task.scratch + task.row->tallies))[item] = zeros;
}

INLINE int symbol_at(Task task, int table, uint32_t place) {
    Span source = task.row->jpeg.tables[table];
    return place < source.len ? sent(task, source.start)[place] : 0;
}

// Item: one entry of one table.
INLINE void build_tables(Task task, int item) {
    int table = item >> LOOKUP_BITS, at = item & ((1 << LOOKUP_BITS) - 1), entry = 0;
    Huffman *huffman = (Huffman *)task.scratch + table;
    uint32_t code = 0, place = 16;
    for (int length = 1; length <= (at ? LOOKUP_BITS : 16); length++) {
        uint32_t count = symbol_at(task, table, length - 1), offset = place - code;
        code += count, place += count;
        if (!at) huffman->limits[length - 1] = code, huffman->offsets[length - 1] = offset;
        uint32_t own = (uint32_t)at << 16 >> (16 + LOOKUP_BITS - length);
        if (!entry && length <= LOOKUP_BITS && own < code) entry = length << 8 | symbol_at(task, table, offset + own);
        code <<= 1;
    }
    huffman->lookup[at] = entry;
}

INLINE uint64_t word_at(const uint32_t *scan, uint32_t words, uint32_t at) {
    uint32_t word = at < words ? scan[at] : 0;
    return word << 24 | (word & 0xff00) << 8 | (word >> 8 & 0xff00) | word >> 24;
}

// Item: one piece. A turn takes one symbol whatever block it is in, so a warp stays together.
INLINE void decode_pieces(Task task, int item) {
    const Jpeg *jpeg = &task.row->jpeg;
    const Piece piece = ((const Piece *)sent(task, jpeg->pieces))[item];
    const uint32_t *scan = (const uint32_t *)sent(task, jpeg->scan.start), words = jpeg->scan.len / 4;
    const int units = jpeg->unit_count, end = piece.count * units;
    int16_t *coefficients = (int16_t *)buffer(task, 0) + piece.first * units * 64;
    uint32_t next = piece.bit / 32;
    int held = 32 - piece.bit % 32;
    uint64_t bits = word_at(scan, words, next++) << (64 - held), dc = piece.dc;
    int block = -piece.skipped * units, unit = 0, at = 0, component = jpeg->units[0] & 3;
    while (block < end) {
        if (held <= 32) bits |= word_at(scan, words, next++) << (32 - held), held += 32;
        int table = 2 * component + (at > 0);
        const Huffman *huffman = (const Huffman *)task.scratch + table;
        int entry = huffman->lookup[bits >> (64 - LOOKUP_BITS)], length = entry >> 8, symbol = entry & 255;
        if (!length) {
            length = LOOKUP_BITS + 1;
            while (length < 16 && bits >> (64 - length) >= huffman->limits[length - 1]) length++;
            symbol = symbol_at(task, table, huffman->offsets[length - 1] + (uint32_t)(bits >> (64 - length)));
        }
        int size = symbol & 15, mask = (1 << size) - 1, value = (int)(bits >> (64 - length - size)) & mask;
        if (2 * value <= mask) value -= mask;
        bits <<= length + size, held -= length + size;
        if (at) {
            at += size || symbol == 0xf0 ? symbol >> 4 : 64;
        } else {
            uint16_t before = (uint16_t)(dc >> 16 * component), now = (uint16_t)(before + value);
            dc ^= (uint64_t)(before ^ now) << 16 * component, value = now;
        }
        if (value && block >= 0) coefficients[block * 64 + ZIGZAG[least(at, 63)]] = (int16_t)value;
        if (++at < 64) continue;
        at = 0, block++, unit = unit + 1 == units ? 0 : unit + 1;
        component = jpeg->units[unit] & 3;
    }
}
