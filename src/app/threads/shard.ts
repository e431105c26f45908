import '../../parameter-server/shard/thread.js';
