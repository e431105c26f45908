import { type Frame, Frames } from './container.js';

/* A section is a component's own part of a file: a frame with the section's key, and then the component's frames. */

export const sectionStart = (key: string): Frame => ({ kind: Frames.sectionStart, payload: Buffer.from(key) });

export const sectionPart = (payload: Uint8Array): Frame => ({ kind: Frames.sectionPart, payload });

/** Returns a function to call with each frame of a file. It returns the key of the section that the frame is a part of. */
export function sectionTracker(): (frame: Frame) => string | undefined {
  let key: string | undefined;
  return ({ kind, payload }) => {
    if (kind === Frames.sectionStart) key = new TextDecoder().decode(payload);
    return kind === Frames.sectionPart ? key : undefined;
  };
}
