/* Moves pageable memory to or from the GPU in pieces. Each lane is a thread with two pinned
   slots: it copies through one while the bus empties or fills the other. */

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

typedef struct {
    const pc_queue *queue;
    size_t piece, bytes;
    uintptr_t device, host;
    int upload;
    pc_lane *lanes;
    atomic_size_t next;
    atomic_int status;
} transfer;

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

static void work(transfer *job, int lane)
{
    uintptr_t state = pc_select(job->queue->context);
    int status = (job->upload ? upload_pieces : download_pieces)(job, job->lanes + lane);
    if (status)
        job->status = status;
    pc_leave(state);
}

/* The helper threads. They start on first use and then sleep, since starting one takes as long as
   copying a megabyte. They serve one transfer at a time. */
static struct {
    pthread_mutex_t turn, lock;
    pthread_cond_t posted, finished;
    transfer *job;
    int threads, unclaimed_lanes, busy;
} crew = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
          PTHREAD_COND_INITIALIZER};

static void *serve(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_mutex_lock(&crew.lock);
    for (;;) {
        while (!crew.unclaimed_lanes)
            pthread_cond_wait(&crew.posted, &crew.lock);
        int lane = crew.unclaimed_lanes--;
        crew.busy++;
        pthread_mutex_unlock(&crew.lock);
        work(crew.job, lane);
        pthread_mutex_lock(&crew.lock);
        if (!--crew.busy)
            pthread_cond_signal(&crew.finished);
    }
    return NULL;
}

/* Returns once the host memory has been read or written in full. The caller is lane 0, and does
   it all if the helpers are serving another handle, or cannot be started. */
int pc_transfer(const pc_queue *queue, pc_lane *lanes, int lane_count, size_t piece,
                uintptr_t device, uintptr_t host, size_t bytes, int upload)
{
    transfer job = {queue, piece, bytes, device, host, upload, lanes, 0, 0};
    if (lane_count == 1 || pthread_mutex_trylock(&crew.turn)) {
        work(&job, 0);
        return job.status;
    }
    pthread_t thread;
    for (; crew.threads < lane_count - 1 && !pthread_create(&thread, NULL, serve, NULL); crew.threads++)
        pthread_detach(thread);
    pthread_mutex_lock(&crew.lock);
    crew.job = &job;
    crew.unclaimed_lanes = lane_count - 1;
    pthread_cond_broadcast(&crew.posted);
    pthread_mutex_unlock(&crew.lock);

    work(&job, 0);

    pthread_mutex_lock(&crew.lock);
    crew.unclaimed_lanes = 0;
    while (crew.busy)
        pthread_cond_wait(&crew.finished, &crew.lock);
    pthread_mutex_unlock(&crew.lock);
    pthread_mutex_unlock(&crew.turn);
    return job.status;
}
