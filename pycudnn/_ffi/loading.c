/* Opens libraries at run time and fills the function pointers that build_ffi.py declares. */

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

uintptr_t pc_open(const char *path, int only_if_loaded)
{
    return (uintptr_t)dlopen(path, RTLD_LAZY | RTLD_LOCAL | (only_if_loaded ? RTLD_NOLOAD : 0));
}

const char *pc_open_error(void)
{
    const char *text = dlerror();
    return text ? text : "";
}

const char *pc_path(uintptr_t library)
{
    struct link_map *map;
    return dlinfo((void *)library, RTLD_DI_LINKMAP, &map) ? "" : map->l_name;
}

int pc_bind(uintptr_t library, const char *name)
{
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++)
        if (!strcmp(symbols[i].name, name))
            return (*symbols[i].slot = dlsym((void *)library, name)) != NULL;
    return 0;
}

/* Whether a range of host addresses exists. An asynchronous msync only tests that. */
int pc_is_mapped(uintptr_t address, size_t bytes)
{
    uintptr_t within_page = address % (uintptr_t)sysconf(_SC_PAGESIZE);
    return msync((void *)(address - within_page), bytes + within_page, MS_ASYNC) == 0;
}
