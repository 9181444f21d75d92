// The host's version of ptx_async.cuh.

namespace tk {

template <int SIZE> void copy_async(i32 offset, const void* from, i32 bytes) { machine::copy_async(offset, from, SIZE, bytes); }
template <int SIZE> void copy_async_if(i32 offset, const void* from, bool on) { copy_async<SIZE>(offset, from, on ? SIZE : 0); }
inline void copy_commit() { machine::commit_copies(); }
template <int PENDING> void copy_wait() { machine::wait_for_copies(PENDING); }

}  // namespace tk
