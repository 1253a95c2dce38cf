// An interpreter for the little PTX that batchline's normalizing kernel uses, so that the tests run the text
// that a GPU would. Included by driver.c.

enum { MAX_NAMES = 64, MAX_INSTRUCTIONS = 64, MAX_PARAMETERS = 8 };

typedef union {
    uint64_t integer;
    float real;
} value;

enum opcode {
    MOVE, ADD, MULTIPLY, MULTIPLY_ADD, DIVIDE, REMAINDER, AT_LEAST, TO_REAL, ADD_REAL,
    MULTIPLY_REAL, LOAD_BYTE, LOAD_REAL, STORE_REAL, BRANCH, RETURN, LOW_WORD, SHIFT_RIGHT, AND,
    TO_HALF, STORE_HALF,
};

static const struct {
    const char *text;
    enum opcode opcode;
} mnemonics[] = {
    {"ld.param.u64", MOVE},         {"cvta.to.global.u64", MOVE}, {"mov.u32", MOVE},
    {"cvt.u64.u32", MOVE},          {"add.u64", ADD},             {"mul.wide.u32", MULTIPLY},
    {"mad.wide.u32", MULTIPLY_ADD}, {"mad.lo.u64", MULTIPLY_ADD}, {"div.u64", DIVIDE},
    {"rem.u64", REMAINDER},         {"setp.ge.u64", AT_LEAST},    {"cvt.rn.f32.u32", TO_REAL},
    {"add.rn.f32", ADD_REAL},       {"mul.rn.f32", MULTIPLY_REAL}, {"ld.global.u8", LOAD_BYTE},
    {"ld.global.f32", LOAD_REAL},   {"st.global.f32", STORE_REAL}, {"bra", BRANCH},
    {"ret", RETURN},                {"mov.b32", LOW_WORD},
    {"shr.u32", SHIFT_RIGHT},       {"and.b32", AND},             {"add.u32", ADD},
    {"cvt.u16.u32", MOVE},          {"cvt.rn.f16.f32", TO_HALF},  {"st.global.b16", STORE_HALF},
};

// Parameters, registers, labels and constants are all slots in one table, parameters first.
struct kernel {
    const char *name, *names[MAX_NAMES];
    value initial[MAX_NAMES];
    struct instruction {
        enum opcode opcode;
        int guard, operands[4];
    } code[MAX_INSTRUCTIONS];
    int parameters, name_count, length;
    bool is_loaded;
    // Set for a stage of the decoder.
    struct kernel *module;
};

struct launch {
    struct kernel *kernel;
    unsigned blocks, blocks_y, threads;
    uint64_t arguments[MAX_PARAMETERS];
};

static int slot(struct kernel *kernel, const char *name) {
    for (int at = 0; at < kernel->name_count; at++)
        if (!strcmp(kernel->names[at], name)) return at;
    if (kernel->name_count == MAX_NAMES) fail("too many names");
    kernel->names[kernel->name_count] = name;
    kernel->initial[kernel->name_count].integer = strtoull(name, NULL, 10);
    return kernel->name_count++;
}

static enum opcode opcode_of(const char *text) {
    for (size_t at = 0; at < sizeof mnemonics / sizeof *mnemonics; at++)
        if (!strcmp(mnemonics[at].text, text)) return mnemonics[at].opcode;
    fail("unknown instruction");
    return RETURN;
}

static struct kernel *parse_kernel(const char *text) {
    struct kernel *kernel = calloc(1, sizeof *kernel);
    char *rest = strdup(text), *line;
    while ((line = strtok_r(rest, "\r\n", &rest))) {
        bool is_label = line[strlen(line) - 1] == ':';
        char *words[6] = {0}, **word = words;
        for (int at = 0; at < 5; at++) words[at] = strtok_r(line, " ,;:[](){}", &line);
        if (!*word || **word == '/') continue;
        if (is_label) {
            kernel->initial[slot(kernel, *word)].integer = kernel->length;
        } else if (!strcmp(*word, ".visible")) {
            kernel->name = word[2];
        } else if (!strcmp(*word, ".param")) {
            kernel->parameters = slot(kernel, word[2]) + 1;
        } else if (**word != '.') {
            if (kernel->length == MAX_INSTRUCTIONS) fail("too many instructions");
            struct instruction *next = &kernel->code[kernel->length++];
            next->guard = **word == '@' ? slot(kernel, *word++ + 1) : slot(kernel, "1");
            next->opcode = opcode_of(*word++);
            for (int at = 0; word[at]; at++) next->operands[at] = slot(kernel, word[at]);
        }
    }
    kernel->is_loaded = true;
    return kernel;
}

// The decoder's module is followed by its stages, which run as native code.
static struct kernel *load_module(const char *text) {
    if (!strstr(text, ".entry stage_")) return parse_kernel(text);
    struct kernel *module = calloc(1 + STAGES, sizeof *module);
    *module = (struct kernel){.name = strdup(text), .is_loaded = true};
    for (int stage = 0; stage < STAGES; stage++) module[1 + stage] = (struct kernel){.parameters = 6, .module = module};
    return module;
}

static struct kernel *find_kernel(struct kernel *module, const char *name) {
    int stage;
    if (!strcmp(name, module->name)) return module;
    if (!strstr(module->name, name) || sscanf(name, "stage_%d", &stage) != 1) fail("no such kernel");
    return module + 1 + stage;
}

static void run_thread(const struct kernel *kernel, value *slots) {
    for (int at = 0; at < kernel->length;) {
        const struct instruction *now = &kernel->code[at++];
        if (!slots[now->guard].integer) continue;
        value *to = &slots[now->operands[0]];
        value a = slots[now->operands[1]], b = slots[now->operands[2]], c = slots[now->operands[3]];
        switch (now->opcode) {
        case MOVE: *to = a; break;
        case ADD: to->integer = a.integer + b.integer; break;
        case MULTIPLY: to->integer = a.integer * b.integer; break;
        case MULTIPLY_ADD: to->integer = a.integer * b.integer + c.integer; break;
        case DIVIDE: to->integer = a.integer / b.integer; break;
        case REMAINDER: to->integer = a.integer % b.integer; break;
        case AT_LEAST: to->integer = a.integer >= b.integer; break;
        case TO_REAL: to->real = a.integer; break;
        case ADD_REAL: to->real = a.real + b.real; break;
        case MULTIPLY_REAL: to->real = a.real * b.real; break;
        case LOAD_BYTE: to->integer = *(uint8_t *)live((void *)a.integer, 1, DEVICE); break;
        case LOAD_REAL: to->real = *(float *)live((void *)a.integer, 4, DEVICE); break;
        case STORE_REAL: *(float *)live((void *)to->integer, 4, DEVICE) = a.real; break;
        case LOW_WORD: to->integer = (uint32_t)a.integer; break;
        case SHIFT_RIGHT: to->integer = (uint32_t)a.integer >> b.integer; break;
        case AND: to->integer = a.integer & b.integer; break;
        case TO_HALF: to->integer = to_f16(a.real); break;
        case STORE_HALF: *(uint16_t *)live((void *)to->integer, 2, DEVICE) = a.integer; break;
        case BRANCH: at = to->integer; break;
        case RETURN: return;
        }
    }
}

static void run_kernel(const struct launch *launch) {
    struct kernel *kernel = launch->kernel;
    if (!(kernel->module ?: kernel)->is_loaded) fail("a kernel was unloaded before it ran");
    if (kernel->module) return run_stage(kernel - kernel->module - 1, launch->blocks_y, launch->arguments);
    int block = slot(kernel, "%ctaid.x"), blocks = slot(kernel, "%nctaid.x");
    int thread = slot(kernel, "%tid.x"), threads = slot(kernel, "%ntid.x");
    for (uint64_t id = 0; id < (uint64_t)launch->blocks * launch->threads; id++) {
        value slots[MAX_NAMES];
        memcpy(slots, kernel->initial, sizeof slots);
        memcpy(slots, launch->arguments, kernel->parameters * sizeof(value));
        slots[block].integer = id / launch->threads;
        slots[blocks].integer = launch->blocks;
        slots[thread].integer = id % launch->threads;
        slots[threads].integer = launch->threads;
        run_thread(kernel, slots);
    }
}
