/* pycudnn's own C functions, as Python sees them. */

/* loading.c */
uintptr_t pc_open(const char *path, int only_if_loaded);
const char *pc_open_error(void);
const char *pc_path(uintptr_t library);
int pc_bind(uintptr_t library, const char *name);
int pc_is_mapped(uintptr_t address, size_t bytes);

/* launch.c */
enum { PC_SWITCHED = 1, PC_CAPTURING = 2, PC_KEPT_PACKS = 16, PC_USES_BEFORE_REPLAY = 32 };

typedef struct {
    uintptr_t context;
    uintptr_t stream;
    uintptr_t cudnn;
} pc_queue;

/* Where a launch finds an address or a scalar: at a position in the call's lists, or here. */
enum { PC_ADDRESS = 0, PC_SCALAR = 1, PC_CONSTANT = 2 };
typedef struct {
    int kind, position;
    int64_t offset;
    double constant;
} pc_argument;

/* A tensor that is passed by value. Python stores the constants, and each launch its scalars. */
typedef union {
    float real;
    int integer;
} pc_value;

/* A variant pack, and once it has been used often, a CUDA graph that does the same. */
typedef struct {
    uintptr_t pack, executable;
    int uses;
} pc_pack;

typedef struct {
    pc_queue *queue;
    uintptr_t plan;
    int count;              /* Of the arguments: the graph's tensors, and then the workspace. */
    pc_argument *arguments;
    int64_t *ids;           /* Each tensor's unique id. */
    pc_value *values;
    uintptr_t *addresses;   /* For each of the latest variant packs, its `count` addresses. */
    int replays;            /* Whether its packs get CUDA graphs. */
    pc_pack packs[PC_KEPT_PACKS];
    int next_pack;
} pc_graph_plan;

typedef struct {
    pc_queue *queue;
    uintptr_t function;
    unsigned grid[2];
    unsigned threads;
    int64_t *geometry;
    int count;
    pc_argument *arguments; /* The fields of its struct Call. */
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
