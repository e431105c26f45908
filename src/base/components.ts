import { quote, usageError } from './errors.js';

/*
 * The core knows no component by name. app/components.ts registers them here, and each layer of the core looks them up
 * through an interface that declares the hooks which that layer calls.
 */

export type ComponentKind = 'model' | 'optimizer' | 'connector' | 'extension';

export interface Component {
  readonly kind: ComponentKind;
  /** The name that users write, such as the value of `model.type`. */
  readonly name: string;
}

const registered: Component[] = [];

/** Call it once on each thread, before anything else runs. */
export function registerComponents(components: Component[]): void {
  registered.push(...components);
}

/** Returns the components of one kind, or of every kind, in the order of the component list. */
export function componentsOf<Hooks extends Component>(kind?: Hooks['kind']): Hooks[] {
  return registered.filter((component) => kind === undefined || component.kind === kind) as Hooks[];
}

/** Settings are validated first, so an unknown name can only come from a newer release's file or process. */
export function componentNamed<Hooks extends Component>(kind: Hooks['kind'], name: string): Hooks {
  const found = registered.find((component) => component.kind === kind && component.name === name);
  if (!found) throw usageError(`This release has no ${kind} named ${quote(name)}. Upgrade Freshet.`);
  return found as Hooks;
}
