window.ran.push('pinned');
