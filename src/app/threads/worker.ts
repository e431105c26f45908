import '../../training/workers/thread.js';
