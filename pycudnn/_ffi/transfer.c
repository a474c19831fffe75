/* Moves pageable memory to or from the GPU in pieces. Each lane is a thread with two pinned
   slots: it copies through one while the bus empties or fills the other. */

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    const pc_queue *queue;
    size_t piece, bytes;
    uintptr_t device, host;
    int upload;
    atomic_size_t next;
} transfer;

typedef struct {
    transfer *job;
    pc_lane *lane;
    pthread_t thread;
    int status;
} worker;

/* Claims the next piece. Returns its size, or 0 when none is left. */
static size_t claim(transfer *job, size_t *start)
{
    *start = atomic_fetch_add(&job->next, job->piece);
    if (*start >= job->bytes)
        return 0;
    return job->bytes - *start < job->piece ? job->bytes - *start : job->piece;
}

static int upload_pieces(transfer *job, pc_lane *lane)
{
    uintptr_t stream = job->queue->stream;
    size_t start, bytes;
    int status = 0;
    while (!status && (bytes = claim(job, &start))) {
        int turn = lane->turn ^= 1;
        if ((status = cuEventSynchronize(lane->events[turn])))
            break;
        memcpy((void *)lane->slots[turn], (void *)(job->host + start), bytes);
        status = cuMemcpyHtoDAsync_v2(job->device + start, lane->slots[turn], bytes, stream);
        if (!status)
            status = cuEventRecord(lane->events[turn], stream);
    }
    return status;
}

static int download_pieces(transfer *job, pc_lane *lane)
{
    uintptr_t stream = job->queue->stream;
    size_t start = 0, bytes = 0;
    int status = 0;
    do {
        size_t earlier_start = start, earlier_bytes = bytes;
        int earlier = lane->turn;
        if ((bytes = claim(job, &start))) {
            int turn = lane->turn ^= 1;
            status = cuMemcpyDtoHAsync_v2(lane->slots[turn], job->device + start, bytes, stream);
            if (!status)
                status = cuEventRecord(lane->events[turn], stream);
        }
        if (!status && earlier_bytes && !(status = cuEventSynchronize(lane->events[earlier])))
            memcpy((void *)(job->host + earlier_start), (void *)lane->slots[earlier],
                   earlier_bytes);
    } while (!status && bytes);
    return status;
}

static void *work(void *argument)
{
    worker *self = argument;
    uintptr_t state = pc_select(self->job->queue->context);
    self->status = (self->job->upload ? upload_pieces : download_pieces)(self->job, self->lane);
    pc_leave(state);
    return NULL;
}

/* Returns once the host memory has been read or written in full. The caller is the first lane,
   and does the share of any thread that cannot be started. */
int pc_transfer(const pc_queue *queue, pc_lane *lanes, int lane_count, size_t piece,
                uintptr_t device, uintptr_t host, size_t bytes, int upload)
{
    transfer job = {queue, piece, bytes, device, host, upload, 0};
    worker workers[PC_LANES];
    int started = 1;
    for (int i = 0; i < lane_count; i++)
        workers[i] = (worker){.job = &job, .lane = lanes + i};
    while (started < lane_count &&
           !pthread_create(&workers[started].thread, NULL, work, workers + started))
        started++;
    work(workers);
    int status = workers[0].status;
    for (int i = 1; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        if (!status)
            status = workers[i].status;
    }
    return status;
}
