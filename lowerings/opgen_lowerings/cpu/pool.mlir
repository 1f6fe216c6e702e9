// The threads that help a calling thread with the tasks of a kernel. pool.py starts them, and supplies @relax.
//
// A pool is an array of seats, 256 bytes apart. The caller takes the first, whose spare words describe the job.
//   0 state  1 lock  2 pool  3 number of the seat    4 busy  5 seats  6 function  7 table  8 threads  9 step
//   16 next task  17 end of its tasks
// Each thread starts on its own run of tasks, and then takes from the others'. The caller waits only for helpers that
// have started, so one that is slow to wake costs nothing. The states of a helper:
//   0 idle  1 asleep  2 invited  3 working  4 working, with the caller asleep until it has finished
// The locks are Python's, which exist on every platform and need no GIL.

llvm.func @PyThread_acquire_lock(!llvm.ptr, i32) -> i32
llvm.func @PyThread_release_lock(!llvm.ptr)

llvm.func internal @seat(%pool: !llvm.ptr, %i: i64) -> !llvm.ptr {
  %seat = llvm.getelementptr %pool[%i] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<32 x i64>
  llvm.return %seat : !llvm.ptr
}

llvm.func internal @changes(%word: !llvm.ptr, %old: i64, %new: i64) -> i1 {
  %pair = llvm.cmpxchg %word, %old, %new acq_rel acquire : !llvm.ptr, i64
  %done = llvm.extractvalue %pair[1] : !llvm.struct<(i64, i1)>
  llvm.return %done : i1
}

llvm.func internal @sleep(%seat: !llvm.ptr) {
  %wait = arith.constant 1 : i32
  %at = llvm.getelementptr %seat[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %lock = llvm.load %at : !llvm.ptr -> !llvm.ptr
  %got = llvm.call @PyThread_acquire_lock(%lock, %wait) : (!llvm.ptr, i32) -> i32
  llvm.return
}

// Sets a helper's state. If that was %waiting, wakes the thread in the seat %sleeper.
llvm.func internal @announce(%seat: !llvm.ptr, %state: i64, %waiting: i64, %sleeper: !llvm.ptr) {
  %old = llvm.atomicrmw xchg %seat, %state acq_rel : !llvm.ptr, i64
  %sleeps = arith.cmpi eq, %old, %waiting : i64
  scf.if %sleeps {
    %at = llvm.getelementptr %sleeper[1] : (!llvm.ptr) -> !llvm.ptr, i64
    %lock = llvm.load %at : !llvm.ptr -> !llvm.ptr
    llvm.call @PyThread_release_lock(%lock) : (!llvm.ptr) -> ()
  }
  llvm.return
}

// Waits for a helper to leave a state: for about 0.1 ms by spinning, and then by sleeping in the state %asleep.
llvm.func internal @outwait(%seat: !llvm.ptr, %state: i64, %asleep: i64, %sleeper: !llvm.ptr) {
  %one = arith.constant 1 : i64
  %spins = arith.constant 4096 : i64
  cf.br ^look(%spins : i64)
^look(%left: i64):
  %now = llvm.load %seat atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %same = arith.cmpi eq, %now, %state : i64
  cf.cond_br %same, ^spin, ^done
^spin:
  llvm.call @relax() : () -> ()
  %fewer = arith.subi %left, %one : i64
  %more = arith.cmpi sgt, %left, %one : i64
  cf.cond_br %more, ^look(%fewer : i64), ^tired
^tired:
  %sleeps = llvm.call @changes(%seat, %state, %asleep) : (!llvm.ptr, i64, i64) -> i1
  scf.if %sleeps {
    llvm.call @sleep(%sleeper) : (!llvm.ptr) -> ()
  }
  cf.br ^done
^done:
  llvm.return
}

// Invites four more helpers, so that waking many takes few steps, and does tasks until none is left.
llvm.func internal @work(%pool: !llvm.ptr, %own: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %invited = arith.constant 2 : i64
  %four = arith.constant 4 : i64
  %job = llvm.getelementptr %pool[6] : (!llvm.ptr) -> !llvm.ptr, i64
  %words = llvm.load %job : !llvm.ptr -> !llvm.struct<(ptr, ptr, i64, i64)>
  %function = llvm.extractvalue %words[0] : !llvm.struct<(ptr, ptr, i64, i64)>
  %table = llvm.extractvalue %words[1] : !llvm.struct<(ptr, ptr, i64, i64)>
  %threads = llvm.extractvalue %words[2] : !llvm.struct<(ptr, ptr, i64, i64)>
  %step = llvm.extractvalue %words[3] : !llvm.struct<(ptr, ptr, i64, i64)>
  %before = arith.muli %own, %four : i64
  %first = arith.addi %before, %one : i64
  %after = arith.addi %first, %four : i64
  %stop = arith.minsi %after, %threads : i64
  scf.for %i = %first to %stop step %one : i64 {
    %seat = llvm.call @seat(%pool, %i) : (!llvm.ptr, i64) -> !llvm.ptr
    llvm.call @announce(%seat, %invited, %one, %seat) : (!llvm.ptr, i64, i64, !llvm.ptr) -> ()
  }
  cf.br ^visit(%own, %zero : i64, i64)
^visit(%i: i64, %previous: i64):
  %seat = llvm.call @seat(%pool, %i) : (!llvm.ptr, i64) -> !llvm.ptr
  %next = llvm.getelementptr %seat[16] : (!llvm.ptr) -> !llvm.ptr, i64
  %limit = llvm.getelementptr %seat[17] : (!llvm.ptr) -> !llvm.ptr, i64
  %end = llvm.load %limit : !llvm.ptr -> i64
  %seen = llvm.load %next atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %some = arith.cmpi slt, %seen, %end : i64
  cf.cond_br %some, ^take, ^move
^take:
  %task = llvm.atomicrmw add %next, %step monotonic : !llvm.ptr, i64
  %won = arith.cmpi slt, %task, %end : i64
  cf.cond_br %won, ^run, ^move
^run:
  %past = arith.addi %task, %step : i64
  %until = arith.minsi %past, %end : i64
  llvm.call %function(%table, %own, %task, %until, %previous) : !llvm.ptr, (!llvm.ptr, i64, i64, i64, i64) -> ()
  cf.br ^visit(%i, %until : i64, i64)
^move:
  %above = arith.addi %i, %one : i64
  %other = arith.remui %above, %threads : i64
  %round = arith.cmpi eq, %other, %own : i64
  cf.cond_br %round, ^done, ^visit(%other, %previous : i64, i64)
^done:
  llvm.return
}

// The life of a helper.
llvm.func internal @serve(%seat: !llvm.ptr) {
  %idle = arith.constant 0 : i64
  %asleep = arith.constant 1 : i64
  %invited = arith.constant 2 : i64
  %working = arith.constant 3 : i64
  %awaited = arith.constant 4 : i64
  %at = llvm.getelementptr %seat[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %words = llvm.load %at : !llvm.ptr -> !llvm.struct<(ptr, i64)>
  %pool = llvm.extractvalue %words[0] : !llvm.struct<(ptr, i64)>
  %own = llvm.extractvalue %words[1] : !llvm.struct<(ptr, i64)>
  cf.br ^wait
^wait:
  llvm.call @outwait(%seat, %idle, %asleep, %seat) : (!llvm.ptr, i64, i64, !llvm.ptr) -> ()
  %joins = llvm.call @changes(%seat, %invited, %working) : (!llvm.ptr, i64, i64) -> i1
  scf.if %joins {
    llvm.call @work(%pool, %own) : (!llvm.ptr, i64) -> ()
    llvm.call @announce(%seat, %idle, %awaited, %pool) : (!llvm.ptr, i64, i64, !llvm.ptr) -> ()
  }
  cf.br ^wait
}

// Does %count tasks on up to %wanted threads. While another caller has the pool, this one works alone.
llvm.func internal @share(%pool: !llvm.ptr, %function: !llvm.ptr, %table: !llvm.ptr, %count: i64, %wanted: i64, %step: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %invited = arith.constant 2 : i64
  %working = arith.constant 3 : i64
  %awaited = arith.constant 4 : i64
  %busy = llvm.getelementptr %pool[4] : (!llvm.ptr) -> !llvm.ptr, i64
  cf.br ^ask(%zero : i64)
^ask(%start: i64):
  %free = llvm.call @changes(%busy, %zero, %one) : (!llvm.ptr, i64, i64) -> i1
  cf.cond_br %free, ^lead, ^alone
^alone:
  %past = arith.addi %start, %step : i64
  %until = arith.minsi %past, %count : i64
  llvm.call %function(%table, %zero, %start, %until, %start) : !llvm.ptr, (!llvm.ptr, i64, i64, i64, i64) -> ()
  %more = arith.cmpi slt, %until, %count : i64
  cf.cond_br %more, ^ask(%until : i64), ^done
^lead:
  %size = llvm.getelementptr %pool[5] : (!llvm.ptr) -> !llvm.ptr, i64
  %seats = llvm.load %size : !llvm.ptr -> i64
  %threads = arith.minsi %wanted, %seats : i64
  %at6 = llvm.getelementptr %pool[6] : (!llvm.ptr) -> !llvm.ptr, i64
  %at7 = llvm.getelementptr %pool[7] : (!llvm.ptr) -> !llvm.ptr, i64
  %at8 = llvm.getelementptr %pool[8] : (!llvm.ptr) -> !llvm.ptr, i64
  %at9 = llvm.getelementptr %pool[9] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %function, %at6 : !llvm.ptr, !llvm.ptr
  llvm.store %table, %at7 : !llvm.ptr, !llvm.ptr
  llvm.store %threads, %at8 : i64, !llvm.ptr
  llvm.store %step, %at9 : i64, !llvm.ptr
  %left = arith.subi %count, %start : i64
  %last = scf.for %i = %zero to %threads step %one iter_args(%first = %start) -> i64 : i64 {
    %seat = llvm.call @seat(%pool, %i) : (!llvm.ptr, i64) -> !llvm.ptr
    %next = llvm.getelementptr %seat[16] : (!llvm.ptr) -> !llvm.ptr, i64
    %limit = llvm.getelementptr %seat[17] : (!llvm.ptr) -> !llvm.ptr, i64
    %rank = arith.addi %i, %one : i64
    %scaled = arith.muli %left, %rank : i64
    %part = arith.ceildivui %scaled, %threads : i64
    %end = arith.addi %start, %part : i64
    llvm.store %first, %next : i64, !llvm.ptr
    llvm.store %end, %limit : i64, !llvm.ptr
    scf.yield %end : i64
  }
  llvm.call @work(%pool, %zero) : (!llvm.ptr, i64) -> ()
  // In this order, whoever could invite a helper has left before that helper's turn.
  scf.for %i = %one to %threads step %one : i64 {
    %seat = llvm.call @seat(%pool, %i) : (!llvm.ptr, i64) -> !llvm.ptr
    %cancelled = llvm.call @changes(%seat, %invited, %zero) : (!llvm.ptr, i64, i64) -> i1
    llvm.call @outwait(%seat, %working, %awaited, %pool) : (!llvm.ptr, i64, i64, !llvm.ptr) -> ()
  }
  llvm.store %zero, %busy atomic release {alignment = 8} : i64, !llvm.ptr
  cf.br ^done
^done:
  llvm.return
}
