// A libcuda with no GPU. Memory is the host's, and copies happen at once; kernels are counted, not
// run. Each stream keeps a vector clock, so a use of memory that nothing orders after a conflicting
// one aborts the process, as does a call with the wrong context current. A copy to pinned memory
// lands only once something follows it, and the source of a copy from there must not change till then.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

namespace {

using u64 = uint64_t;
enum Status { OK, INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE = 100, INVALID_IMAGE = 200, INVALID_CONTEXT = 201,
              ILLEGAL_STATE = 401, NOT_READY = 600, BROKEN_CAPTURE = 901 };

struct Stream;
struct Context;
using Clock = std::map<int, u64>;
struct UserObject {
  void* pointer;
  void (*destroy)(void*);
  ~UserObject() { destroy(pointer); }
};
u64 graphs_made;
struct Graph : std::vector<std::function<void(Stream&)>> {
  u64 id = ++graphs_made;
  std::vector<std::shared_ptr<UserObject>> kept;
};

int streams_made;
std::set<Stream*> streams;
struct Stream {
  Context* context;
  int id = streams_made++;
  Clock clock = {};
  double milliseconds = 0;
  Graph* capture = nullptr;
  bool broken = false;
};
struct Context { Stream standard{this}; bool active = false; } contexts[2];
struct Event { Clock clock; double milliseconds = 0; };
struct Function { Context* context; unsigned shared_bytes = 48 << 10; };
struct Block { u64 bytes; Clock reads, writes; };
struct Header { u64 *report, *alarm, *stop, number, *queue; unsigned kernel; };

std::recursive_mutex mutex;
thread_local Context* current;
constexpr int RELAXED = 2;
thread_local int capture_mode;
thread_local Stream* strict_capture;  // What this thread captures in a mode other than relaxed.
std::map<u64, Block> blocks;
Clock host;  // What the host has waited for.
struct Counters { u64 launches, waits, modules, objects, bytes, fault_next, sticky_error, pool_access, memory_limit, lags, spins, pinned; };
std::vector<std::function<void()>> lagging;  // Kernels that run at the next wait for any stream.

u64 setting(const char* name, u64 otherwise) {
  const char* value = getenv(name);
  return value ? strtoull(value, nullptr, 10) : otherwise;
}

void require(bool condition, const char* mistake) {
  if (condition) return;
  fprintf(stderr, "mock driver: %s\n", mistake);
  abort();
}

void merge(Clock& into, const Clock& from) {
  for (auto [id, time] : from) into[id] = std::max(into[id], time);
}

void require_no_strict_capture() {
  require(!strict_capture || capture_mode == RELAXED, "memory was allocated or freed during a strict capture");
}

bool follows(Clock& clock, const Clock& earlier) {
  for (auto [id, time] : earlier)
    if (clock[id] < time) return false;
  return true;
}

// The default and the per-thread stream are one here, since CUDA orders them.
Stream& resolve(Stream* stream) {
  require(current, "no context is current");
  if (uintptr_t(stream) <= 2) return current->standard;
  require(stream->context == current, "another context is current");
  return *stream;
}

void touch(Stream& stream, u64 address, u64 bytes, bool writes) {
  auto after = blocks.upper_bound(address);
  require(after != blocks.begin(), "memory is not allocated");
  auto& [start, block] = *--after;
  require(address + bytes <= start + block.bytes, "memory is not allocated");
  merge(stream.clock, host);
  require(follows(stream.clock, block.writes), "a use is not ordered after a write");
  require(!writes || follows(stream.clock, block.reads), "a write is not ordered after a read");
  (writes ? block.writes : block.reads)[stream.id] = ++stream.clock[stream.id];
}

std::map<u64, u64> pinned;  // Each block's size.
struct Flight { Clock clock; char* memory; std::vector<char> bytes; bool writes; };
std::list<Flight> flights;

// Ends the copies of pinned memory that `clock` follows.
void land(Clock& clock) {
  flights.remove_if([&](Flight& flight) {
    if (!follows(clock, flight.clock)) return false;
    if (flight.writes) memcpy(flight.memory, flight.bytes.data(), flight.bytes.size());
    require(!memcmp(flight.memory, flight.bytes.data(), flight.bytes.size()), "pinned memory changed under a copy");
    return true;
  });
}

void require_no_flight(const char* memory, u64 bytes, bool writes) {
  for (auto& flight : flights)
    require(memory + bytes <= flight.memory || flight.memory + flight.bytes.size() <= memory || !(writes || flight.writes),
            "a use of pinned memory is not ordered after a copy");
}

void transfer(Stream& stream, char* memory, char* device, u64 bytes, bool to_host) {
  touch(stream, u64(device), bytes, !to_host);
  auto block = pinned.upper_bound(u64(memory));
  if (block == pinned.begin() || (--block, u64(memory) >= block->first + block->second))
    return void(to_host ? memcpy(memory, device, bytes) : memcpy(device, memory, bytes));
  require(u64(memory) + bytes <= block->first + block->second, "a copy leaves its pinned memory");
  auto writes = [](Flight& flight) { return flight.writes; };
  if (to_host || std::any_of(flights.begin(), flights.end(), writes)) land(stream.clock);
  require_no_flight(memory, bytes, to_host);
  to_host ? memset(memory, 0xCD, bytes) : memcpy(device, memory, bytes);
  flights.push_back({stream.clock, memory, {device, device + bytes}, to_host});
}

void wait_for(const Clock& clock) {
  merge(host, clock);
  land(host);
}

void run_lagging() {
  for (auto& kernel : lagging) kernel();
  lagging.clear();
}

template <class Work> Status enqueue(Stream* handle, Work work) {
  Stream& stream = resolve(handle);
  if (stream.capture) stream.capture->push_back(work); else work(stream);
  return OK;
}

// A kernel that lags is a long loop, which looks once whether the host has halted it. One that spins ends no other way.
void run_kernel(Header header, u64 fault, bool spins) {
  auto is_halted = [&] { return __atomic_load_n(header.report + 1, __ATOMIC_RELAXED) >= header.number; };
  for (int waits = 0; spins && !is_halted(); waits++) {
    require(waits < 20000, "a kernel spins for ever");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (!fault && (lagging.empty() || !is_halted())) return;
  __atomic_store_n(header.report, fault ? u64(header.kernel) << 32 | fault : ~u64(0), __ATOMIC_RELAXED);
  __atomic_store_n(header.alarm, 1, __ATOMIC_RELEASE);
}

}  // namespace

#define LOCKED std::lock_guard guard(mutex)

extern "C" {

Counters mock_counters = {0, 0, 0, 0, 0, 0, 0, 0, u64(1) << 30};

int cuDriverGetVersion(int* version) { *version = setting("MOCK_VERSION", 13000); return OK; }
int cuInit(unsigned) { return setting("MOCK_INIT", OK); }
int cuDeviceGetCount(int* count) { *count = 2; return OK; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return OK; }
int cuDeviceGetName(char* name, int, int) { strcpy(name, getenv("MOCK_NAME") ?: "Mock GPU"); return OK; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  switch (attribute) {
    case 16: *value = 132; return OK;                                 // multiprocessors
    case 38: *value = 1024; return OK;                                // L2
    case 39: *value = 2048; return OK;                                // threads of a multiprocessor
    case 75: *value = setting("MOCK_ARCH", 86) / 10; return OK;
    case 76: *value = setting("MOCK_ARCH", 86) % 10; return OK;
    case 97: *value = setting("MOCK_SHARED_KIB", 99) << 10; return OK;
    case 115: *value = setting("MOCK_POOLS", 1); return OK;
    default: return INVALID_VALUE;
  }
}

int cuDevicePrimaryCtxRetain(Context** context, int device) { (*context = &contexts[device])->active = true; return OK; }
int cuDevicePrimaryCtxGetState(int device, unsigned*, int* active) { *active = contexts[device].active; return OK; }
int cuDevicePrimaryCtxRelease_v2(int) { return OK; }
int cuCtxGetCurrent(Context** context) { *context = current; return OK; }
int cuCtxSetCurrent(Context* context) { current = context; return OK; }
int cuCtxSynchronize() {
  LOCKED;
  merge(host, resolve(nullptr).clock);
  for (Stream* stream : streams)
    if (stream->context == current) merge(host, stream->clock);
  land(host);
  return OK;
}

int cuStreamCreate(Stream** stream, unsigned) { LOCKED; mock_counters.objects++; streams.insert(*stream = new Stream{current}); return OK; }
int cuStreamDestroy_v2(Stream* stream) { LOCKED; mock_counters.objects--; streams.erase(stream); delete stream; return OK; }
int cuStreamSynchronize(Stream* handle) {
  LOCKED;
  Stream& stream = resolve(handle);
  if (stream.capture) return stream.broken = true, BROKEN_CAPTURE;
  run_lagging();
  wait_for(stream.clock);
  return OK;
}
int cuStreamWaitEvent(Stream* handle, Event* event, unsigned) {
  LOCKED;
  Stream& stream = resolve(handle);
  if (stream.capture) return stream.broken = true, BROKEN_CAPTURE;
  mock_counters.waits++;
  merge(stream.clock, event->clock);
  return OK;
}

int cuEventCreate(Event** event, unsigned) { LOCKED; mock_counters.objects++; *event = new Event; return OK; }
int cuEventDestroy_v2(Event* event) { LOCKED; mock_counters.objects--; delete event; return OK; }
int cuEventRecord(Event* event, Stream* handle) { LOCKED; *event = {resolve(handle).clock, resolve(handle).milliseconds}; return OK; }
int cuEventSynchronize(Event* event) {
  LOCKED;
  run_lagging();
  wait_for(event->clock);
  return mock_counters.sticky_error;
}
int cuEventQuery(Event* event) {
  LOCKED;
  if (mock_counters.lags && !follows(host, event->clock)) return NOT_READY;
  wait_for(event->clock);
  return mock_counters.sticky_error;
}
int cuEventElapsedTime(float* time, Event* start, Event* end) { *time = end->milliseconds - start->milliseconds; return OK; }

int cuMemAlloc_v2(u64* address, size_t bytes) {
  LOCKED;
  require_no_strict_capture();
  if (bytes > mock_counters.memory_limit - mock_counters.bytes) return OUT_OF_MEMORY;
  *address = u64(memset(aligned_alloc(256, bytes / 256 * 256 + 256), 0xAB, bytes));
  blocks[*address] = {bytes, {}, {}};
  mock_counters.bytes += bytes;
  return OK;
}
int cuMemAllocAsync(u64* address, size_t bytes, Stream* handle) {
  LOCKED;
  require(!resolve(handle).capture, "an allocation was captured");
  int status = cuMemAlloc_v2(address, bytes);
  if (status == OK) touch(resolve(handle), *address, bytes, true);
  return status;
}
int cuMemFreeAsync(u64 address, Stream* handle) {
  LOCKED;
  require(!resolve(handle).capture, "a free was captured");
  require_no_strict_capture();
  touch(resolve(handle), address, 1, true);
  mock_counters.bytes -= blocks[address].bytes;
  blocks.erase(address);
  free((void*)address);
  return OK;
}
int cuMemFree_v2(u64 address) { LOCKED; Stream idle{current}; return cuMemFreeAsync(address, &idle); }

int cuDeviceCanAccessPeer(int* can, int, int) { *can = setting("MOCK_PEERS", 1); return OK; }
int cuDeviceGetMemPool(u64* pool, int device) { *pool = device; return OK; }
struct Access { int location_type, device, flags; };
int cuMemPoolSetAccess(u64 pool, const Access* access, size_t count) {
  if (count != 1 || access->location_type != 1 || access->flags != 3 || !setting("MOCK_PEERS", 1)) return INVALID_VALUE;
  mock_counters.pool_access |= 1 << (2 * pool + access->device);
  return OK;
}

int cuMemHostAlloc(void** block, size_t bytes, unsigned) {
  LOCKED;
  require_no_strict_capture();
  if (bytes > setting("MOCK_PINNED_KIB", 1 << 20) << 10) return OUT_OF_MEMORY;
  *block = memset(malloc(bytes), 0xAB, bytes);
  mock_counters.pinned += pinned[u64(*block)] = bytes;
  return OK;
}
int cuMemFreeHost(char* block) {
  LOCKED;
  require_no_strict_capture();
  u64 bytes = pinned.extract(u64(block)).mapped();
  require_no_flight(block, bytes, true);
  mock_counters.pinned -= bytes;
  free(block);
  return OK;
}
int cuMemHostGetDevicePointer_v2(u64* address, void* block, unsigned) { *address = u64(block); return OK; }

int cuMemsetD8Async(u64 to, unsigned char value, size_t bytes, Stream* handle) {
  LOCKED;
  return enqueue(handle, [=](Stream& stream) { touch(stream, to, bytes, true); memset((void*)to, value, bytes); });
}
int cuMemcpyHtoDAsync_v2(u64 to, const void* from, size_t bytes, Stream* handle) {
  LOCKED;
  return enqueue(handle, [=](Stream& stream) { transfer(stream, (char*)from, (char*)to, bytes, false); });
}
int cuMemcpyDtoHAsync_v2(void* to, u64 from, size_t bytes, Stream* handle) {
  LOCKED;
  return enqueue(handle, [=](Stream& stream) { transfer(stream, (char*)to, (char*)from, bytes, true); });
}
int cuMemcpyDtoDAsync_v2(u64 to, u64 from, size_t bytes, Stream* handle) {
  LOCKED;
  return enqueue(handle, [=](Stream& stream) {
    touch(stream, from, bytes, false);
    touch(stream, to, bytes, true);
    memmove((void*)to, (void*)from, bytes);
  });
}

// Only a cubin loads, never PTX.
int cuModuleLoadData(Context** module, const char* image) {
  LOCKED;
  if (memcmp(image, "\177ELF", 4) || setting("MOCK_REFUSES_CUBINS", 0)) return INVALID_IMAGE;
  mock_counters.modules++;
  *module = resolve(nullptr).context;
  return OK;
}
int cuModuleGetFunction(Function** function, Context* module, const char*) { *function = new Function{module}; return OK; }
int cuFuncSetAttribute(Function* function, int, int bytes) { function->shared_bytes = bytes; return OK; }
int cuFuncGetAttribute(int* registers, int, Function*) { *registers = 24; return OK; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count, Function*, int threads, size_t) { *count = 1024 / threads; return OK; }

int cuTensorMapEncodeTiled(void* map, int, unsigned rank, u64 address, const u64* dims, const u64* strides,
                           const unsigned* sides, const unsigned* steps, int, int swizzle, int, int) {
  require(current, "no context is current");
  bool valid = uintptr_t(map) % 64 == 0 && address % 16 == 0 && 1 <= rank && rank <= 5 && swizzle <= 3;
  for (unsigned axis = 0; valid && axis < rank; axis++)
    valid = dims[axis] && sides[axis] && sides[axis] <= 256 && steps[axis] == 1 &&
            (axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] >> 40 == 0));
  return valid ? OK : INVALID_VALUE;
}

// Each block takes 10 µs.
int cuLaunchKernel(Function* function, unsigned x, unsigned y, unsigned z, unsigned, unsigned, unsigned,
                   unsigned shared_bytes, Stream* handle, void** parameters, void**) {
  LOCKED;
  require(function->context == current, "a function of another context was launched");
  if (!x || !y || !z || y > 65535 || z > 65535 || shared_bytes > function->shared_bytes) return INVALID_VALUE;
  return enqueue(handle, [=, header = *(Header*)parameters[0]](Stream& stream) {
    mock_counters.launches++;
    stream.milliseconds += 0.01 * x * y * z;
    u64 fault = mock_counters.fault_next;
    bool spins = !fault && mock_counters.spins;
    mock_counters.spins -= spins;
    mock_counters.fault_next = 0;
    if (mock_counters.lags) lagging.push_back([=] { run_kernel(header, fault, spins); });
    else run_kernel(header, fault, spins);
  });
}

struct LaunchConfig { unsigned blocks[3], threads[3], shared_bytes; Stream* stream; const unsigned (*attributes)[18]; unsigned count; };
int cuLaunchKernelEx(const LaunchConfig* config, Function* function, void** parameters, void** extra) {
  auto [x, y, z] = config->blocks;
  for (unsigned i = 0; i < config->count; i++) {
    const unsigned id = config->attributes[i][0], value = config->attributes[i][2];
    if (id == 4 ? x % value != 0 : id != 6 || value != 1) return INVALID_VALUE;
  }
  return cuLaunchKernel(function, x, y, z, config->threads[0], 1, 1, config->shared_bytes, config->stream, parameters, extra);
}

int cuThreadExchangeStreamCaptureMode(int* mode) { std::swap(*mode, capture_mode); return OK; }
int cuStreamBeginCapture_v2(Stream* handle, int mode) {
  LOCKED;
  mock_counters.objects++;
  resolve(handle).capture = new Graph;
  if (mode != RELAXED) strict_capture = handle;
  return OK;
}
int cuStreamIsCapturing(Stream* handle, int* status) {
  LOCKED;
  if (!current || (uintptr_t(handle) > 2 && handle->context != current)) return INVALID_CONTEXT;
  Stream& stream = resolve(handle);
  *status = stream.capture ? 1 + stream.broken : 0;
  return OK;
}
int cuStreamGetCaptureInfo_v2(Stream* handle, int* status, u64* id, Graph** graph, void*, void*) {
  LOCKED;
  if ((*graph = resolve(handle).capture)) *id = (*graph)->id;
  return cuStreamIsCapturing(handle, status);
}
int cuUserObjectCreate(UserObject** object, void* pointer, void (*destroy)(void*), unsigned, unsigned) {
  *object = new UserObject{pointer, destroy};
  return OK;
}
int cuGraphRetainUserObject(Graph* graph, UserObject* object, unsigned, unsigned) { LOCKED; graph->kept.emplace_back(object); return OK; }
int cuGraphDestroy(Graph* graph) { LOCKED; mock_counters.objects--; delete graph; return OK; }
int cuStreamEndCapture(Stream* handle, Graph** graph) {
  LOCKED;
  Stream& stream = resolve(handle);
  if (!stream.capture) return ILLEGAL_STATE;
  *graph = stream.capture;
  stream.capture = nullptr;
  if (strict_capture == handle) strict_capture = nullptr;
  return stream.broken ? cuGraphDestroy(*graph), BROKEN_CAPTURE : OK;
}
int cuGraphGetNodes(Graph* graph, void*, size_t* count) { *count = graph->size(); return OK; }
int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, u64) { LOCKED; mock_counters.objects++; *executable = new Graph(*graph); return OK; }
int cuGraphExecDestroy(Graph* executable) { return cuGraphDestroy(executable); }
int cuGraphLaunch(Graph* executable, Stream* handle) {
  LOCKED;
  for (auto& work : *executable) work(resolve(handle));
  return OK;
}

}  // extern "C"
