/** Inference reads this many records, or as many as fit in this many bytes. */
export const SAMPLE_RECORDS = 1000;
export const SAMPLE_BYTES = 4 << 20;
