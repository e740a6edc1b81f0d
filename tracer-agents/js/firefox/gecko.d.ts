// What the agent uses of Firefox's privileged globals. XPCOM objects are left untyped.

type Xpcom = any;

declare const Cc: Xpcom, Ci: Xpcom, Cr: Xpcom, Cu: Xpcom, Services: Xpcom, ChromeUtils: Xpcom;
declare const DebuggerNotificationObserver: Xpcom;

// The scope of a worker's debugger.
declare function postMessage(message: string): void;
declare function addEventListener(type: string, listener: (event: Xpcom) => void): void;
declare function loadSubScript(url: string): void;

declare class Debugger {
  onEnterFrame?: (frame: Debugger.Frame) => void;
  onExceptionUnwind?: (frame: Debugger.Frame, thrown: any) => void;
  onNativeCall?: (callee: Debugger.Object, reason: string, self: any, args: Debugger.Object) => void;
  onNewPromise?: (promise: Debugger.Object) => void;
  onPromiseSettled?: (promise: Debugger.Object) => void;
  uncaughtExceptionHook: ((error: unknown) => void) | null;
  allowUnobservedAsmJS: boolean;
  allowUnobservedWasm: boolean;
  inspectNativeCallArguments: boolean;
  memory: Xpcom;
  addDebuggee(global: unknown): Debugger.Object;
  removeAllDebuggees(): void;
  findAllGlobals(): Debugger.Object[];
  findScripts(query: { source: Debugger.Source }): Debugger.Script[];
  findSources(): Debugger.Source[];
  getNewestFrame(): Debugger.Frame | null;
  makeGlobalObjectReference(global: unknown): Debugger.Object;
}

// A Debugger has one wrapper for each thing, which lives as long as the thing does. So the agent
// keeps what it knows on the wrappers, in the optional properties, where no page can see it.
declare namespace Debugger {
  type Completion = { return?: any; throw?: any; yield?: true; await?: true } | null;

  interface Frame {
    script: Script;
    callee: Object | null;
    older: Frame | null;
    type: string;
    offset: number;
    constructing: boolean;
    onStack: boolean;
    arguments: any[];
    this: any;
    onPop: ((this: Frame, completion: Completion) => void) | undefined;
    onStep: ((this: Frame) => void) | undefined;
    /** Of an async function or generator that has been seen to suspend. */
    token?: number;
    isValued?: boolean;
    /** Of an async function or a generator: on whose behalf it goes on. */
    context?: import('../page/turns.js').Context;
    /** Of the hidden code that has resumed it. */
    around?: import('../page/turns.js').Context;
  }

  interface Script {
    url: string | null;
    format: string;
    source: Source;
    global: Object;
    displayName: string | undefined;
    startLine: number;
    startColumn: number;
    sourceStart: number;
    sourceLength: number;
    mainOffset: number;
    isFunction: boolean;
    isAsyncFunction: boolean;
    isGeneratorFunction: boolean;
    getOffsetMetadata(offset: number): { lineNumber: number; columnNumber: number };
    getChildScripts(): Script[];
    info?: import('./scripts.js').ScriptInfo;
  }

  interface Source {
    url: string | null;
    text: string;
    sourceMapURL: string | null;
    /** The number of its source map, or 0 if it has none. */
    map?: number;
    widePlaces?: [number, number][];
    isUtf8?: boolean;
    parts?: (import('../shared/messages.js').Part & { offset: number })[];
    libraries?: import('./libraries.js').Library[];
  }

  interface Object {
    class: string;
    name: string | undefined;
    proto: Object | null;
    script: Script | undefined;
    isProxy: boolean;
    isPromise: boolean;
    isArrowFunction: boolean;
    isBoundFunction: boolean;
    boundTargetFunction: Object;
    promiseState: string;
    promiseValue: any;
    promiseReason: any;
    unsafeDereference(): any;
    makeDebuggeeValue(value: unknown): Object;
    getProperty(name: string): Completion;
    getOwnPropertyDescriptor(name: string): { value?: any } | undefined;
    executeInGlobal(source: string): Completion;
    call(): Completion;
    native?: import('./natives.js').NativeInfo;
    /** On an XMLHttpRequest, and on a promise that a reply settles. */
    request?: import('./requests.js').Request;
    /** On a function that waits for a timer, a frame or a microtask. */
    deferred?: import('../page/turns.js').Deferred;
    /** On a promise. */
    reactions?: import('./promises.js').Reaction[];
    derivedFrom?: Object;
    fetch?: import('./requests.js').Request;
  }
}
