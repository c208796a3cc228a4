/* A module asks for as old a PTX as it can, since an older driver cannot compile a newer one. */
#include "gpu/emit/version.h"

#include "base/bits.h"
#include "base/split.h"

#include <fnmatch.h>
#include <string.h>

typedef struct Novelty {
    int version;
    const char *patterns; /* of a part of one statement, with `|` between them */
} Novelty;

static const Novelty novelties[] = {
    {81, ".satfinite|multimem.|st.async|red.async|atom.*.v[248].|red.*.v[248].|%aggr_smem_size"},
    {82, ".mmio|wgmma.mma_async.sp"},
    {83, ".b128|tensormap.replace|tensormap.cp_fence|tensormap::|param::"},
    {84, "mma.*.e[45]m[23]|.sys.*.b128"},
    {85, "::ordered_metadata"},
    {86,
     ".e2m[13]x2|.e3m2x2|.ue8m0x2|.f32x2|tcgen05.|st.bulk|clusterlaunchcontrol.|redux.*.f32|.sync_restrict|"
     "add*.f32.*f16|sub*.f32.*f16|fma*.f32.*f16|cvt.r[nz].*satfinite.*tf32|matrix.*.b8|"
     "bulk*.shared::cta.global|::gather4|::scatter4|fence.acquire|fence.release"},
    {87,
     "cvt.rs.|mma.sync*.kind::|mma.sp*.kind::|mma.*m16n8k16*.e[45]m[23]|mma.*.f16.e[45]m[23]|.async.mmio"},
    {88, ".global*.v8.?32|.global*.v4.?64|ld.*.L2::evict|st.*.L2::evict|min*.f32*,*,*,|max*.f32*,*,*,|"
         "tcgen05.ld.red|.block16|.block32"},
    {91, "cvt.*.e[245]m[123]x2.bf16x2|cvt.*.e2m[13]x2.f16x2|cvt.*.e3m2x2.f16x2|.s2f6x2"},
    {92, "cvt.*.bf16x2.e[2345]m[123]x2"},
};

typedef struct Search {
    Arena *arena;
    int version;
} Search;

static void read_assembly(Op *op, void *state)
{
    Search *search = state;
    if (op->code != OP_ASM)
        return;
    Strings statements = {0};
    for (char *rest = arena_format(search->arena, "%s", op->attr.assembly->text); rest;)
        VEC_PUSH(search->arena, &statements, strsep(&rest, ";"));
    for (const Novelty *novelty = novelties; novelty < novelties + COUNT_OF(novelties); novelty++) {
        Strings patterns = strings_split(search->arena, novelty->patterns, '|');
        for (int p = 0; p < patterns.count && novelty->version > search->version; p++) {
            const char *pattern = arena_format(search->arena, "*%s*", patterns.items[p]);
            for (int i = 0; i < statements.count; i++)
                if (fnmatch(pattern, statements.items[i], 0) == 0)
                    search->version = novelty->version;
        }
    }
}

int gpu_assembly_version(Context *context, const Function *function)
{
    Search search = {&context->arena, 0};
    region_walk(function->body, read_assembly, &search);
    return search.version;
}

const char *gpu_retarget(Context *context, const char *ptx, const GpuTarget *target, int version)
{
    const char *start = strstr(ptx, "\n.version "),
               *name = strstr(start, "\n.target ") + strlen("\n.target ");
    return arena_format(&context->arena, "%.*s\n.version %d.%d\n.target %s%s", (int)(start - ptx), ptx,
                        version / 10, version % 10, target->name, name + strcspn(name, ",\n"));
}
