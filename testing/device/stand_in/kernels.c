/* Runs kernels by interpreting their PTX, one thread after another. It knows only what Ferry's kernels use. */
#include "stand_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NAMES = 64, MOST_INSTRUCTIONS = 64, MOST_KERNELS = 64, NONE = MOST_NAMES };
enum { THREAD, THREADS, BLOCK, BLOCKS, ROW };
static const char *const SPECIALS[] = {"%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x", "%ctaid.y"};

typedef enum { MOV, CVT, PARAM, LD, ST, ADD, MUL, MAD, DIV, REM, GE, GT, LT, SELP, BRA, RET, OPERATIONS } Operation;
static const char *const SPELLINGS[] = {"mov.", "cvt.u64.u32", "ld.param.", "ld.", "st.", "add.", "mul.", "mad.", "div.u", "rem.u",
                                        "setp.ge.", "setp.gt.", "setp.lt.", "selp.", "bra", "ret"};

/* Registers, labels, numbers and the parameter all have a name, whose index is an operand. */
typedef struct { Operation operation; char class; int bytes, is_wide, guard, operands[4], offset; } Instruction;

struct CUfunc_st {
    char name[64], names[MOST_NAMES][32];
    uint64_t initial[MOST_NAMES + 1];
    int name_count, instruction_count, parameter_bytes;
    Instruction instructions[MOST_INSTRUCTIONS];
    Owner owner;
};

struct CUmod_st {
    struct CUfunc_st kernels[MOST_KERNELS];
    int count;
};

typedef struct { CUfunction kernel; unsigned blocks, rows, threads; char parameter[]; } Launch;

static int index_of(CUfunction kernel, const char *name) {
    int at = 0;
    while (at < kernel->name_count && strcmp(kernel->names[at], name)) at++;
    if (at == kernel->name_count) {
        strcpy(kernel->names[kernel->name_count++], name);
        kernel->initial[at] = strtoull(name, NULL, 10);
    }
    return at;
}

static void parse_instruction(CUfunction kernel, char *line) {
    Instruction *it = &kernel->instructions[kernel->instruction_count++];
    char *rest, *word = strtok_r(line, " ;", &rest);
    it->guard = *word == '@' ? index_of(kernel, word + 1) : NONE;
    if (it->guard != NONE) word = strtok_r(NULL, " ;", &rest);
    while (it->operation < OPERATIONS && strncmp(word, SPELLINGS[it->operation], strlen(SPELLINGS[it->operation]))) it->operation++;
    if (it->operation == OPERATIONS) broken_rule("%s is not interpreted", word);
    const char *type = strrchr(word, '.');
    if (type) it->class = type[1], it->bytes = atoi(type + 2) / 8, it->is_wide = strstr(word, ".wide") != NULL;
    for (int at = 0; (word = strtok_r(NULL, " ,;[]", &rest)); at++) {
        char *plus = strchr(word, '+');
        if (plus) *plus = 0, it->offset = atoi(plus + 1);
        it->operands[at] = index_of(kernel, word);
    }
}

CUresult cuModuleLoadData(CUmodule *loaded, const void *image) {
    IN_CONTEXT;
    CUmodule module = *loaded = calloc(1, sizeof *module);
    CUfunction kernel = NULL;
    char *text = strdup(image), *rest, name[64];
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        int bytes;
        line += strspn(line, " ");
        if (sscanf(line, ".visible .entry %63[^(](.param .align 8 .b8 %*[^[][%d])", name, &bytes) == 2) {
            kernel = &module->kernels[module->count++];
            strcpy(kernel->name, name);
            kernel->parameter_bytes = bytes, kernel->owner = current_owner();
            for (int special = THREAD; special <= ROW; special++) index_of(kernel, SPECIALS[special]);
        } else if (line[strlen(line) - 1] == ':') {
            line[strlen(line) - 1] = 0;
            int label = index_of(kernel, line);
            kernel->initial[label] = kernel->instruction_count;
        } else if (!strchr("./{}", *line)) {
            parse_instruction(kernel, line);
        }
    }
    free(text);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) {
    IN_CONTEXT;
    for (*kernel = module->kernels; *kernel < module->kernels + module->count; ++*kernel)
        if (!strcmp((*kernel)->name, name)) return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

typedef union { uint64_t u64; int64_t s64; uint32_t u32; int32_t s32; double f64; float f32; } Value;

#define TYPED(it, apply) \
    (it->class == 'f' ? (it->bytes == 4 ? apply(f32) : apply(f64)) : it->class == 's' ? (it->bytes == 4 ? apply(s32) : apply(s64)) \
                                                                                       : (it->bytes == 4 ? apply(u32) : apply(u64)))

static uint64_t compute(const Instruction *it, Value a, Value b, Value c) {
#define COMPARE(type) (it->operation == GE ? a.type >= b.type : it->operation == GT ? a.type > b.type : a.type < b.type)
    Value result = {0};
    uint64_t mask = it->bytes == 4 && !it->is_wide ? UINT32_MAX : UINT64_MAX;
    switch (it->operation) {
    case MOV: case CVT: return a.u64;
    case GE: case GT: case LT: return TYPED(it, COMPARE);
    case SELP: return c.u64 ? a.u64 : b.u64;
    case DIV: return a.u64 / b.u64;
    case REM: return a.u64 % b.u64;
    case MAD: return (a.u64 * b.u64 + c.u64) & mask;
    default:
        if (it->class != 'f') return (it->operation == ADD ? a.u64 + b.u64 : a.u64 * b.u64) & mask;
        if (it->bytes == 4) result.f32 = it->operation == ADD ? a.f32 + b.f32 : a.f32 * b.f32;
        else result.f64 = it->operation == ADD ? a.f64 + b.f64 : a.f64 * b.f64;
        return result.u64;
    }
}

static void run_thread(const Launch *launch, uint64_t *values) {
    CUcontext context = launch->kernel->owner.context;
    for (const Instruction *it = launch->kernel->instructions;; it++) {
        uint64_t *first = &values[it->operands[0]], second = values[it->operands[1]];
        if (it->guard != NONE && !values[it->guard]) continue;
        switch (it->operation) {
        case RET: return;
        case BRA: it = launch->kernel->instructions + *first - 1; break;
        case PARAM:
            if (second + it->offset >= (uint64_t)launch->kernel->parameter_bytes) broken_rule("a kernel reads past its parameter");
            memcpy(first, launch->parameter + second + it->offset, sizeof *first);
            break;
        case LD: *first = 0, memcpy(first, reach_from_kernel(context, second, it->bytes), it->bytes); break;
        case ST: memcpy(reach_from_kernel(context, *first, it->bytes), &second, it->bytes); break;
        default: *first = compute(it, (Value){second}, (Value){values[it->operands[2]]}, (Value){values[it->operands[3]]});
        }
    }
}

static void run(void *state) {
    const Launch *launch = state;
    uint64_t values[MOST_NAMES + 1];
    memcpy(values, launch->kernel->initial, sizeof values);
    values[THREADS] = launch->threads, values[BLOCKS] = launch->blocks;
    for (values[ROW] = 0; values[ROW] < launch->rows; values[ROW]++)
        for (values[BLOCK] = 0; values[BLOCK] < launch->blocks; values[BLOCK]++)
            for (values[THREAD] = 0; values[THREAD] < launch->threads; values[THREAD]++) run_thread(launch, values);
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned rows, unsigned layers, unsigned threads, unsigned thread_rows,
                        unsigned thread_layers, unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
    IN_CONTEXT;
    if (!is_alive(kernel->owner) || kernel->owner.context != current_context()) return CUDA_ERROR_INVALID_HANDLE;
    if (!blocks || !rows || rows > 65535 || !threads || threads > 1024 || layers * thread_rows * thread_layers != 1 || extra)
        return CUDA_ERROR_INVALID_VALUE;
    Launch *launch = malloc(sizeof *launch + kernel->parameter_bytes);
    *launch = (Launch){kernel, blocks, rows, threads};
    memcpy(launch->parameter, parameters[0], kernel->parameter_bytes);
    counts.launches++;
    return enqueue(stream, run, launch);
}
