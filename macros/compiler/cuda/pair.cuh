// A cluster of two blocks, which multicast the loads that both want.
//
// Before a load their producers swap messages that say what it is. Nothing is assumed of their
// programs, which may differ in number, length and path, and the consumers take no part.

namespace tk {

// Who starts a load.
enum Loader { each_block, this_block, other_block };

// From the offset AT on are two mailboxes, which are used in turn, and an mbarrier for each. The
// other producer is never more than one message ahead, since it waits for each reply.
template <int AT> struct Pair {
  static constexpr u32 CLOSED = ~0u;
  u32 messages = 0;
  // A bit for each ring on which this program has given up, since asking takes time.
  u32 apart = cluster_size() == 2 ? 0 : CLOSED;

  static TK_FN i32 mailbox(u32 message) { return AT + message % 2 * 16; }
  static TK_FN i32 delivered(u32 message) { return AT + 32 + message % 2 * 8; }

  static TK_FN void init() {
    TK_UNROLL for (u32 message = 0; message < 2; message++) mbarrier_init(delivered(message), 1);
  }

  // For every warp after `init`, and again for the producer's when it is done: a block must
  // outlive the loads that it started for the other.
  static TK_FN void meet() {
    if (cluster_size() == 2) cluster_barrier();
  }

  TK_FN void start_program() {
    if (apart != CLOSED) apart = 0;
  }

  // Whether the other's message is the same. Producers that are at different slots are out of step,
  // and would only hold one another up, so both stop writing.
  TK_FN bool swap(const u32 (&mine)[4]) {
    post(mailbox(messages), delivered(messages), mine);
    mbarrier_expect(delivered(messages), 16);
    mbarrier_wait(delivered(messages), messages / 2 % 2);
    u32 theirs[4];
    load_shared<16>(theirs, mailbox(messages++));
    if (theirs[0] != mine[0]) apart = CLOSED;
    return theirs[0] == mine[0] && theirs[1] == mine[1] && theirs[2] == mine[2] && theirs[3] == mine[3];
  }

  // For the tile at `origin`, whose slot is reserved. `full` is that slot's mbarrier, which other loads may share.
  template <int RING, int RANK> TK_FN Loader choose(i32 full, const i32 (&origin)[RANK]) {
    u32 message[4] = {(u32)full + (RING << 20)};
    TK_UNROLL for (int axis = 0; axis < RANK; axis++) message[1 + axis] = origin[axis];
    if (apart >> RING % 32 & 1) return each_block;
    if (swap(message)) return messages % 2 == cluster_rank() ? this_block : other_block;
    apart |= 1u << RING % 32;
    return each_block;
  }

  template <int RANK>
  static TK_FN void tma_load(Loader loader, i32 to, const TensorMap& map, i32 full, const i32 (&at)[RANK]) {
    if (loader == each_block) tk::tma_load(to, map, full, at);
    if (loader == this_block) tma_load_multicast(to, map, full, at);
  }

  // After this block's last load.
  TK_FN void leave() {
    if (apart != CLOSED) swap({CLOSED});
  }
};

}  // namespace tk
