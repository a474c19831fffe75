/* pycudnn's own C functions, as Python sees them. */

/* loading.c */
uintptr_t pc_open(const char *path, int only_if_loaded);
const char *pc_open_error(void);
const char *pc_path(uintptr_t library);
int pc_bind(uintptr_t library, const char *name);
int pc_is_mapped(uintptr_t address, size_t bytes);

/* launch.c */
enum { PC_SWITCHED = 1, PC_CAPTURING = 2, PC_SLOTS = 12, PC_SCALARS = 8 };

typedef struct {
    uintptr_t context;
    uintptr_t stream;
    uintptr_t cudnn;
} pc_queue;

typedef struct {
    pc_queue *queue;
    uintptr_t plan;
    int count;
    int64_t slots[12]; /* Where each tensor's address is. Its unique id is the slot plus 1. */
    int workspace_slot;
    /* The latest variant packs, and the addresses in each, with the workspace's last. */
    uintptr_t packs[16];
    uintptr_t addresses[16][13];
    int next_pack;
} pc_graph_plan;

typedef struct {
    pc_queue *queue;
    uintptr_t function;
    unsigned grid[2];
    unsigned threads;
    int64_t *geometry;
} pc_kernel;

typedef struct {
    int memory_type; /* 0 where the driver does not know the address. */
    int device;
    uintptr_t start;
    size_t bytes;
} pc_allocation;

uintptr_t pc_select(uintptr_t context);
uintptr_t pc_enter(const pc_queue *queue);
void pc_leave(uintptr_t state);
int pc_query(const pc_queue *queue);
int pc_is_idle(const pc_queue *queue);
size_t pc_free_memory(void);
void pc_destroy_packs(pc_graph_plan *plan);
int pc_replay(const pc_queue *queue, uintptr_t executable);
pc_allocation pc_locate(uintptr_t address);
int pc_device_of(uintptr_t address);

/* transfer.c */
enum { PC_LANES = 8 };

typedef struct {
    uintptr_t slots[2];  /* Two pieces of pinned memory, used in turn. */
    uintptr_t events[2]; /* The last transfer of each. */
    int turn;
} pc_lane;

int pc_transfer(const pc_queue *queue, pc_lane *lanes, int lane_count, size_t piece,
                uintptr_t device, uintptr_t host, size_t bytes, int upload);

/* exchange.c */
int pc_add_functions(uintptr_t module);
