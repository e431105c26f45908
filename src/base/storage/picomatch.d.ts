/** The part of picomatch that Freshet uses. The package has no types of its own. */
declare module 'picomatch' {
  interface Options {
    dot?: boolean;
    nonegate?: boolean;
    posix?: boolean;
    flags?: string;
  }

  export default function picomatch(glob: string, options?: Options): (path: string) => boolean;
}
