window.ran.push('lazy');
